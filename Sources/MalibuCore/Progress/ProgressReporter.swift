import Foundation
import MalibuPromise

/// Takes byte counts from any thread, at any rate, and gives observers a rising, throttled series of them.
package final class ProgressReporter: Sendable {
  package typealias Handler = @Sendable (TransferProgress) async -> Void

  private struct Observer {
    let direction: TransferProgress.Direction
    let handler: Handler
    /// A second attempt starts again from zero, and is not heard until it has passed this.
    var heard: Int64 = -1
  }

  private struct State {
    var upload: TransferProgress?
    var download: TransferProgress?
    var observers: [Observer] = []
    /// The one task that calls observers, so that they never overlap.
    var pump: Task<Void, Never>?
    var isClosed: Bool = false

    /// What each observer has not heard. The pump ends when there is nothing.
    mutating func takeNews() -> [(Handler, TransferProgress)] {
      var news: [(Handler, TransferProgress)] = []
      for (index, observer) in observers.enumerated() {
        guard let latest = observer.direction == .upload ? upload : download,
          latest.completed > observer.heard
        else { continue }
        observers[index].heard = latest.completed
        news.append((observer.handler, latest))
      }
      if news.isEmpty { pump = nil }
      return news
    }
  }

  private static let interval: TimeInterval = 0.05

  /// What an observer that names no direction hears.
  private let mainDirection: TransferProgress.Direction
  private let state = Locked(State())

  package init(mainDirection: TransferProgress.Direction) { self.mainDirection = mainDirection }

  package func observe(_ direction: TransferProgress.Direction?, _ handler: @escaping Handler) {
    state.withLock { state in
      guard !state.isClosed else { return }
      state.observers.append(Observer(direction: direction ?? mainDirection, handler: handler))
      startPump(&state)
    }
  }

  /// Calls no observer on this thread, so the event thread may use it.
  package func report(_ progress: TransferProgress) {
    state.withLock { state in
      if progress.direction == .upload { state.upload = progress } else { state.download = progress }
      startPump(&state)
    }
  }

  /// Reports a body that moved whole, unless its transport has been reporting on it.
  package func reportIfSilent(_ direction: TransferProgress.Direction, size: Int64) {
    let isSilent = state.withLock { (direction == .upload ? $0.upload : $0.download) == nil }
    if isSilent { report(TransferProgress(direction, completed: size, total: size)) }
  }

  /// Returns once the observers have heard the last counts.
  package func flush() async {
    guard let pump = state.withLock({ $0.pump }) else { return }
    // This ends its rests, not its work.
    pump.cancel()
    await pump.value
  }

  /// Silences the observers for good, and releases them.
  package func close() {
    _ = state.withLock { state in
      state.isClosed = true
      defer { state.observers = [] }
      return state.observers
    }
  }

  private func startPump(_ state: inout State) {
    guard state.pump == nil, !state.observers.isEmpty else { return }
    state.pump = Workers.startTask {
      while case let news = self.state.withLock({ $0.takeNews() }), !news.isEmpty {
        for (handler, progress) in news where !self.state.withLock({ $0.isClosed }) {
          await handler(progress)
        }
        try? await Workers.sleep(for: Self.interval)
      }
    }
  }
}
