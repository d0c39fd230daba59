import MalibuPromise

extension LoopbackServer {
  /// Holds replies back until the test lets them go. See ``Reply/wait(for:)``.
  public final class Gate: Sendable {
    private struct State {
      var isOpen: Bool = false
      var latch: Latch?
    }

    private let state = Locked(State())

    /// Makes a closed gate.
    public init() {}

    /// Lets every reply through, now and from now on.
    public func open() {
      let latch = state.withLock { state in
        state.isOpen = true
        return state.latch
      }
      latch?.release()
    }

    /// What to wait on, or nil if the gate is open. Made on demand so that `init` cannot fail.
    func latch() throws -> Latch? {
      try state.withLock { state in
        guard !state.isOpen else { return nil }
        state.latch = try state.latch ?? Latch()
        return state.latch
      }
    }
  }
}
