import Foundation
import Malibu

/// A transport that answers from a list, first in, first out, and records what it was sent.
///
///     let transport = TestTransport(responses: [Mock(statusCode: 503), Mock(json: ["id": 7])])
///     let api = Networking<Library>(sessionConfiguration: .ephemeral, transport: transport)
///
/// Each attempt and each hop of a redirect takes one response. When none is left, a request fails with
/// `.invalidRequest`, which is neither retried nor stored.
public final class TestTransport: Transport {
  private struct State {
    var responses: ArraySlice<Mock>
    var requests: [PreparedRequest] = []
  }

  private let state: Locked<State>

  /// Creates a transport that gives `responses` in order.
  public init(responses: [Mock] = []) { state = Locked(State(responses: responses[...])) }

  /// What was sent, oldest first, answered or not. `body?.data` has the bytes, also those of a file or a form.
  public var requests: [PreparedRequest] { state.withLock { $0.requests } }

  /// How many responses have not been used.
  public var remainingCount: Int { state.withLock { $0.responses.count } }

  /// Adds a response after those that are left.
  public func append(_ response: Mock) { state.withLock { $0.responses.append(response) } }

  /// Gives `true`, since it connects to nothing.
  public func enforces(_ policy: AddressPolicy) -> Bool { true }

  /// Records `request`, and answers it with the next response.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    try Task.checkCancellation()
    let sent = try await request.withBodyInMemory()
    let (response, number) = state.withLock { state in
      state.requests.append(sent)
      return (state.responses.popFirst(), state.requests.count)
    }
    guard let response else {
      throw NetworkError(
        kind: .invalidRequest, reason: "the test transport has no response left for request \(number)")
    }
    return try await response.reply(to: sent)
  }
}

extension PreparedRequest {
  /// A file may be gone, and a stream spent, by the time that a test looks at the body.
  func withBodyInMemory() async throws -> PreparedRequest {
    var copy = self
    copy.body = try await body?.inMemory()
    return copy
  }
}
