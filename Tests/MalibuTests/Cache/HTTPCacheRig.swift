import Foundation
import Malibu
import MalibuTesting
import Testing

/// A server, and a client with a cache whose clock stands at ``noon``.
struct HTTPCacheRig {
  static let noon = "Tue, 01 Jan 2030 12:00:00 GMT"

  let clock = ManualClock(now: Date(timeIntervalSince1970: 1_893_499_200))
  let cache = MemoryCache()
  let server: LoopbackServer
  let api: Networking<Request>

  /// `answer` is given each request and its number, from 1.
  init(answer: @escaping @Sendable (LoopbackServer.Request, Int) -> LoopbackServer.Reply) throws {
    server = try LoopbackServer { answer($0, $0.number) }
    api = client(for: server.url) { [cache, clock] in
      $0.cache = cache
      $0.clock = clock
      // This leaves them to `Vary`.
      $0.cacheIgnoredHeaders = ["X-A", "X-B"]
    }
  }

  /// The last reply is repeated.
  init(_ replies: LoopbackServer.Reply...) throws {
    try self.init { _, number in replies[min(number, replies.count) - 1] }
  }

  /// Header lines are separated by `|`.
  static func fields(_ lines: String) -> [(name: String, value: String)] {
    lines.split(separator: "|").map { line in
      let name = line.prefix { $0 != ":" }
      return (String(name), String(line.dropFirst(name.count + 2)))
    }
  }

  static func request(_ lines: String, _ request: Request = .get("a")) -> Request {
    var request = request
    for (name, value) in fields(lines) { request.headers[name] = value }
    return request
  }

  func anotherClient(mocks: MockProvider<Request>? = nil, merges: Bool = false) -> Networking<Request> {
    client(for: server.url, mocks: mocks) {
      $0.cache = cache
      $0.clock = clock
      $0.mergesIdenticalRequests = merges
    }
  }

  @discardableResult
  func send(_ lines: String = "", _ request: Request = .get("a")) async throws -> Response {
    try await api.request(Self.request(lines, request)).timeout(60).value
  }
}

extension LoopbackServer.Reply {
  static func cacheCase(_ lines: String, _ body: String = "one", status: Int = 200) -> Self {
    let headers = Headers(HTTPCacheRig.fields(lines))
    return [204, 304].contains(status)
      ? .status(status, headers: headers) : .text(body, status: status, headers: headers)
  }
}

extension Response {
  var cacheCaseBody: String { String(decoding: data, as: UTF8.self) }
}
