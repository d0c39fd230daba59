import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct HookTests {
  struct Refused: Error, Equatable {}

  struct Stamp: Interceptor {
    let name: String

    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      var request = request
      request.headers.append(name, for: "X-Steps")
      var reply = try await next.send(request)
      reply.headers.append(name, for: "X-Steps")
      return reply
    }
  }

  @Test func stepsRunInTheDocumentedOrder() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url) { $0.interceptors = [Stamp(name: "one"), Stamp(name: "two")] }
    api.beforeEach = { $0.adding(parameters: ["shelf": "3"], headers: ["X-Steps": "before"]) }
    api.authenticate(bearerToken: "t")
    api.preProcessRequest = { request in
      var request = request
      request.addValue(
        "saw \(request.value(forHTTPHeaderField: "Authorization") ?? "")", forHTTPHeaderField: "X-Steps")
      return request
    }
    let response = try await api.request(.get("books")).value
    #expect(server.requests.map(\.target) == ["/books?shelf=3"])
    #expect(server.requests.first?.headers["X-Steps"] == "before,one,two,saw Bearer t")
    #expect(response.headers.values(for: "X-Steps") == ["two", "one"])
    #expect(response.urlRequest.value(forHTTPHeaderField: "Authorization") == "Bearer t")
  }

  @Test func preProcessCanChangeEverything() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    api.preProcessRequest = { request in
      var request = request
      request.url = request.url?.appendingPathComponent("more")
      request.httpMethod = "PUT"
      request.httpBody = Data("new".utf8)
      request.setValue(nil, forHTTPHeaderField: "X-Gone")
      return request
    }
    _ = try await api.request(.post("books", parameters: ["a": 1], headers: ["X-Gone": "1"])).value
    let sent = try #require(server.requests.first)
    #expect(
      [sent.method, sent.path, sent.text, sent.headers["X-Gone"]] == ["PUT", "/books/more", "new", nil])
  }

  @Test func middlewareCanSignInBeforeItLetsARequestGo() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    api.middleware = { [weak api] gate in
      Task { [api] in
        api?.authenticate(bearerToken: "fresh")
        gate.resolve()
      }
    }
    _ = try await api.request(.get("a")).value
    #expect(server.requests.first?.headers["Authorization"] == "Bearer fresh")
  }

  @Test func middlewaresErrorComesThroughUnwrapped() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    api.middleware = { $0.reject(Refused()) }
    await #expect(throws: Refused()) { try await api.request(.get("a")).value }
    #expect(server.connectionCount == 0)
  }

  @Test func requestsLineUpAsMiddlewareLetsThemThrough() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url, mode: .sync)
    let gates = Locked<[Promise<Void>]>([])
    api.middleware = { gate in gates.withLock { $0.append(gate) } }
    let all = when((0..<30).map { api.request(.get("\($0)")) })
    for gate in gates.value.reversed() { gate.resolve() }
    _ = try await all.value
    #expect(server.requests.map(\.path) == (0..<30).reversed().map { "/\($0)" })
  }

  @Test func eachWayToAuthenticateReplacesTheLast() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    api.authenticate(username: "Aladdin", password: "open sesame")
    _ = try await api.request(.get("a")).value
    api.authenticate(bearerToken: "t")
    _ = try await api.request(.get("a")).value
    api.authenticate(authorizationHeader: "Custom h")
    _ = try await api.request(.get("a")).value
    api.authenticate(authorizationHeader: nil)
    _ = try await api.request(.get("a")).value
    let expected = ["Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==", "Bearer t", "Custom h", nil]
    #expect(server.requests.map { $0.headers["Authorization"] } == expected)
  }

  @Test func theDelegateHearsMetricsAndIsHeldWeakly() async throws {
    final class Listener: SessionDelegate {
      let heard = Locked<[Metrics]>([])
      func didCollect(_ metrics: Metrics, for request: PreparedRequest) {
        heard.withLock { $0.append(metrics) }
      }
    }
    let server = try LoopbackServer { _ in .text("12345") }
    var listener: Listener? = Listener()
    weak let watched = listener
    let api = Networking<Request>(sessionConfiguration: .ephemeral, sessionDelegate: listener)
    for _ in 0..<2 { _ = try await api.request(.upload(data: Data(count: 3), to: server.url)).value }
    let heard = listener?.heard.value ?? []
    #expect(heard.map(\.isReusedConnection) == [false, true])
    #expect(heard.allSatisfy { $0.bytesSent == 3 && $0.bytesReceived == 5 && $0.httpVersion == "HTTP/1.1" })
    listener = nil
    #expect(watched == nil)
  }

  @Test func theSharedClientNeedsNoSetUpAndCanBeReplaced() async throws {
    let server = try LoopbackServer { _ in .text("hello", headers: ["Cache-Control": "no-store"]) }
    #expect(try await Malibu.request(.get(server.url)).toString().value == "hello")
    let original = Malibu.shared
    defer { Malibu.shared = original }
    Malibu.shared = client(for: server.url)
    _ = try await Malibu.request(.get("relative")).value
    #expect(server.requests.map(\.path) == ["/", "/relative"])
  }

  @Test func anErrorNamesTheMethodTheURLAndTheCause() async throws {
    let port = try LoopbackServer.ReservedPort()
    let error = try await failure(of: client(for: port.url).request(.delete("books/7")))
    #expect("\(error)".hasPrefix("DELETE http://127.0.0.1:\(port.port)/books/7 failed (unreachable): "))
    #expect(error.localizedDescription == "\(error)")
  }
}
