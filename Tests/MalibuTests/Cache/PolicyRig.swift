import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A client whose entries last a minute, and a server whose replies count up: v1, v2 and so on.
struct PolicyRig {
  let clock = ManualClock()
  let server: LoopbackServer
  let api: Networking<Request>
  /// While it is set, the server gives this.
  let answer = Locked<LoopbackServer.Reply?>(nil)

  init(
    headers: Headers = ["Cache-Control": "no-store"],
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) throws {
    server = try LoopbackServer { [answer] in answer.value ?? .text("v\($0.number)", headers: headers) }
    api = client(for: server.url) { [clock] in
      $0.clock = clock
      $0.cache = MemoryCache(defaultExpiration: .seconds(60))
      configure(&$0)
    }
  }

  static func summary(_ response: Response) -> String {
    "\(String(decoding: response.data, as: UTF8.self)) \(response.source)"
  }

  static func request(
    _ request: Request = .get("a"), key: String? = nil, group: String? = nil,
    expiration: CacheExpiration? = nil
  ) -> Request {
    var request = request
    request.cacheKey = key
    request.cacheGroup = group
    request.cacheExpiration = expiration
    return request
  }

  func reply(with reply: LoopbackServer.Reply?) { answer.withLock { $0 = reply } }

  /// The body and its source, or "miss".
  @discardableResult
  func send(_ request: Request = .get("a"), _ policy: CachePolicy = .cacheFirstNetworkIfNotFoundOrExpired)
    async throws -> String
  {
    do {
      return Self.summary(try await api.request(request, cachePolicy: policy).timeout(60).value)
    } catch let error as NetworkError where error.kind == .cacheMiss {
      return "miss"
    }
  }

  func cached(_ request: Request = .get("a")) async throws -> String { try await send(request, .cacheOnly) }

  func expect(
    _ wanted: String, _ request: Request = .get("a"), _ policy: CachePolicy = .cacheOnly,
    sourceLocation: SourceLocation = #_sourceLocation
  ) async throws {
    let got = try await send(request, policy)
    #expect(got == wanted, sourceLocation: sourceLocation)
  }
}
