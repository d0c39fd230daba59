/// A first-in, first-out queue with constant amortised cost at both ends.
@usableFromInline
package struct Deque<Element> {
  @usableFromInline var incoming: [Element] = []
  /// Reversed, so that the front of the queue is cheap to remove.
  @usableFromInline var outgoing: [Element] = []

  @inlinable package init() {}

  @inlinable package var count: Int { incoming.count + outgoing.count }
  @inlinable package var isEmpty: Bool { incoming.isEmpty && outgoing.isEmpty }
  @inlinable package var first: Element? { outgoing.last ?? incoming.first }

  @inlinable package mutating func append(_ element: Element) { incoming.append(element) }
  @inlinable package mutating func prepend(_ element: Element) { outgoing.append(element) }

  @inlinable
  package mutating func popFirst() -> Element? {
    if outgoing.isEmpty {
      guard incoming.count > 1 else { return incoming.popLast() }
      swap(&incoming, &outgoing)
      outgoing.reverse()
    }
    return outgoing.popLast()
  }
}

extension Deque: Sendable where Element: Sendable {}

/// A first-in, first-out queue that allocates nothing for one element, which is all most promises need.
struct SmallQueue<Element: Sendable> {
  private(set) var first: Element?
  /// Behind one pointer, because the cost of a promise grows with the cache lines that it spans.
  private var rest: Boxed<Deque<Element>>?

  init(_ first: Element? = nil) { self.first = first }

  var isEmpty: Bool { first == nil }
  var count: Int { isEmpty ? 0 : 1 + (rest?.value.count ?? 0) }

  mutating func append(_ element: Element) {
    guard first != nil else { return first = element }
    if rest == nil { rest = Boxed(Deque()) }
    rest?.value.append(element)
  }

  mutating func popFirst() -> Element? {
    let taken = first.take()
    if rest != nil { first = rest?.value.popFirst() }
    return taken
  }

  /// Gives all the elements and leaves the queue empty.
  mutating func take() -> SmallQueue {
    defer { self = SmallQueue() }
    return self
  }
}
