/// Frees chains of objects in a loop where `deinit` would recurse.
final class Teardown {
  private static let current: ThreadLocal<Teardown> = ThreadLocal()

  private var backlog: [any Sendable] = []

  /// Frees what `take` gives up: now, or when called while freeing something else, right after that.
  static func release(_ take: () -> any Sendable) {
    if let outermost: Teardown = current.value { return outermost.backlog.append(take()) }
    let teardown: Teardown = Teardown()
    teardown.backlog.append(take())
    current.with(teardown) {
      // Binding the element keeps it alive until `popLast` has finished with the array.
      while let next: any Sendable = teardown.backlog.popLast() { withExtendedLifetime(next) {} }
    }
  }
}
