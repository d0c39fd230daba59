import Foundation
import Malibu

/// An observer that keeps every event.
final class EventLog: CallObserver {
  let events = Locked<[CallEvent]>([])
  private let finishes = AsyncStream.makeStream(of: Void.self)

  func observe(_ event: CallEvent) {
    events.withLock { $0.append(event) }
    if event.kind == .finished { finishes.continuation.yield() }
  }

  /// The events of each call, in the order of their starts, once `count` calls have finished.
  func calls(after count: Int = 1) async -> [[CallEvent]] {
    var signals = finishes.stream.makeAsyncIterator()
    while events.value.count(where: { $0.kind == .finished }) < count, await signals.next() != nil {}
    return Dictionary(grouping: events.value, by: \.callID).sorted { $0.key < $1.key }.map(\.value)
  }
}

extension [CallEvent] {
  var kinds: String { map(\.kind.description).joined(separator: " ") }
}
