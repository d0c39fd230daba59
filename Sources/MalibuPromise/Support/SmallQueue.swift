/// A first-in, first-out queue that allocates nothing for one element, which is all most promises need.
struct SmallQueue<Element> {
  private(set) var first: Element?
  private var rest: Deque<Element>?

  mutating func append(_ element: Element) {
    guard first != nil else { return first = element }
    if rest == nil { rest = Deque() }
    rest?.append(element)
  }

  mutating func popFirst() -> Element? {
    let taken = first.take()
    if rest != nil { first = rest?.popFirst() }
    return taken
  }

  /// Gives all the elements and leaves the queue empty.
  mutating func take() -> SmallQueue {
    defer { self = SmallQueue() }
    return self
  }
}

extension SmallQueue: Sendable where Element: Sendable {}
