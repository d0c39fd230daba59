/// Limits the requests in flight to each origin. Foundation's own queue would count waiting as a timeout.
final class Places: Sendable {
  private struct Line {
    var taken: Int = 0
    var waiting: ArraySlice<@Sendable () -> Void> = []
  }

  private let perOrigin: Int
  private let lines = Locked<[Origin: Line]>([:])

  init(perOrigin: Int) { self.perOrigin = perOrigin }

  /// Waits for a place, which is held until the promise that is returned settles.
  func take(at origin: Origin) async throws -> Promise<Void> {
    let turn = Promise<Void>()
    let place = Promise<Void>()
    let admit: @Sendable () -> Void = {
      // By way of a worker, so that a long line of cancelled requests does not unwind on one stack.
      place.onSettle { _ in Workers.run { self.free(at: origin) } }
      turn.resolve()
    }
    let isFree = lines.withLock { lines in
      let isFree = lines[origin, default: Line()].taken < perOrigin
      if isFree { lines[origin, default: Line()].taken += 1 } else { lines[origin]?.waiting.append(admit) }
      return isFree
    }
    if isFree { admit() }
    do {
      try await turn.value
      try Task.checkCancellation()
      return place
    } catch {
      place.resolve()
      throw error
    }
  }

  private func free(at origin: Origin) {
    let admit: (@Sendable () -> Void)? = lines.withLock { lines in
      if let next = lines[origin]?.waiting.popFirst() { return next }
      lines[origin]?.taken -= 1
      if lines[origin]?.taken == 0 { lines[origin] = nil }
      return nil
    }
    admit?()
  }
}
