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
