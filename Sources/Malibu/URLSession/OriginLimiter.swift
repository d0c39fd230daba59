/// Limits the requests in flight to each origin. Foundation's own queue would count waiting as a timeout.
final class OriginLimiter: Sendable {
  private struct Usage {
    var taken: Int = 0
    var waiting: ArraySlice<@Sendable () -> Void> = []
  }

  private let perOrigin: Int
  private let origins = Locked<[Origin: Usage]>([:])

  init(perOrigin: Int) { self.perOrigin = perOrigin }

  /// Waits for a permit, which is held until the promise that is returned settles.
  func take(at origin: Origin) async throws -> Promise<Void> {
    let turn = Promise<Void>()
    let permit = Promise<Void>()
    let admit: @Sendable () -> Void = {
      // By way of a worker, so that a long queue of cancelled requests does not unwind on one stack.
      permit.onSettle { _ in Workers.runLibraryJob { self.free(at: origin) } }
      turn.resolve()
    }
    let isFree = origins.withLock { origins in
      let isFree = origins[origin, default: Usage()].taken < perOrigin
      if isFree {
        origins[origin, default: Usage()].taken += 1
      } else {
        origins[origin]?.waiting.append(admit)
      }
      return isFree
    }
    if isFree { admit() }
    do {
      try await turn.value
      try Task.checkCancellation()
      return permit
    } catch {
      permit.resolve()
      throw error
    }
  }

  private func free(at origin: Origin) {
    let admit: (@Sendable () -> Void)? = origins.withLock { origins in
      if let next = origins[origin]?.waiting.popFirst() { return next }
      origins[origin]?.taken -= 1
      if origins[origin]?.taken == 0 { origins[origin] = nil }
      return nil
    }
    admit?()
  }
}
