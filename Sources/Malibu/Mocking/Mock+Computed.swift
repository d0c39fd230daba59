import Foundation

/// An answer of your own design, for ``Mock/init(_:delay:)``.
public protocol Stub: Sendable {
  /// The answer to one attempt. Its body may be a stream.
  func reply(to request: PreparedRequest) async throws -> Reply
}

extension Mock {
  /// Answers as `stub` does.
  public init(_ stub: some Stub, delay: TimeInterval = 0) {
    self.init(delay: delay, isComputed: true) { try await stub.reply(to: $0) }
  }

  /// Chooses the answer to each attempt, from the request as it would be sent.
  public static func dynamic(_ choose: @escaping @Sendable (PreparedRequest) async throws -> Mock) -> Mock {
    Mock(delay: 0, isComputed: true) { try await choose($0).reply(to: $0) }
  }

  /// Answers with each of `mocks` in turn, and then starts again.
  public static func cycle(_ mocks: [Mock]) -> Mock {
    let turn = Locked(-1)
    return picking(from: mocks) {
      turn.withLock { turn in
        turn = (turn + 1) % mocks.count
        return turn
      }
    }
  }

  /// Answers with one of `mocks` at random. The same `seed` gives the same series.
  public static func random(_ mocks: [Mock], seed: UInt64? = nil) -> Mock {
    let generator = Locked(SeededGenerator(seed: seed ?? UInt64.random(in: 0...(.max))))
    return picking(from: mocks) { Int(generator.withLock { $0.next() } % UInt64(mocks.count)) }
  }

  private static func picking(from mocks: [Mock], index: @escaping @Sendable () -> Int) -> Mock {
    guard !mocks.isEmpty else {
      return Mock(error: NetworkError(kind: .invalidRequest, reason: "the list of mocks is empty"))
    }
    return dynamic { _ in mocks[index()] }
  }
}
