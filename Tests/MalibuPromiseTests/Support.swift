import Foundation
import MalibuPromise

enum Failure: Error {
  case first, second
}

/// Events from any thread, in the order they happened.
struct Log<Event: Sendable>: Sendable {
  private let storage = Locked<[Event]>([])

  var events: [Event] { storage.value }

  func add(_ event: Event) { storage.withLock { $0.append(event) } }
}

/// Resolves a promise when it is freed.
final class DeinitSignal: Sendable {
  private let freed: Promise<Void>

  init(_ freed: Promise<Void>) { self.freed = freed }

  deinit { freed.resolve() }
}

extension Promise {
  var isPending: Bool { result == nil }

  var isCancelled: Bool {
    guard case .failure(let error) = result else { return false }
    return error is CancellationError
  }

  /// The outcome once earlier handlers have run. Unlike `value` it adds no demand.
  var outcome: Result<Value, any Error> {
    get async {
      await withCheckedContinuation { continuation in always { continuation.resume(returning: $0) } }
    }
  }
}

/// Runs blocking code on a queue of its own, so that Swift concurrency's threads stay free.
func blocking<Value: Sendable>(
  on queue: DispatchQueue = DispatchQueue(label: "blocking"), _ body: @escaping @Sendable () throws -> Value
) async throws -> Value {
  try await withCheckedThrowingContinuation { continuation in
    queue.async { continuation.resume(with: Result(catching: body)) }
  }
}

func threadID() -> Int { pthread_self().hashValue }
