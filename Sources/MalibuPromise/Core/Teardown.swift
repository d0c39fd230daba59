/// Frees chains of objects in a loop where `deinit` would recurse.
final class Teardown {
  private static let current = ThreadLocal<Teardown>()

  private var backlog: [any Sendable] = []

  /// Frees what `take` gives up: now, or when called while freeing something else, right after that.
  static func release(_ take: () -> any Sendable) {
    if let outermost = current.value { return outermost.backlog.append(take()) }
    let teardown = Teardown()
    teardown.backlog.append(take())
    current.with(teardown) {
      // Binding the element keeps it alive until `popLast` has finished with the array.
      while let next = teardown.backlog.popLast() { withExtendedLifetime(next) {} }
    }
  }
}
