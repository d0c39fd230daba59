import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

extension TransportContract {
  private static func pattern(_ count: Int) -> Data {
    Data.pattern(count: count)
  }

  @Test(arguments: TransportUnderTest.all, [0, 5, 65_536, 65_537, 1_200_000])
  func sendsABodyWithItsLength(_ subject: TransportUnderTest, size: Int) async throws {
    let server = try LoopbackServer { _ in .status(204) }
    let driver = subject.make()
    let body = Self.pattern(size)
    let file = try TemporaryFolder().write(body, to: "body")
    try await driver.send(.post, to: server.url, body: size == 0 ? nil : body)
    let api = Networking<Request>(sessionConfiguration: .ephemeral, transport: driver.transport)
    _ = try await api.request(.upload(file: file, to: server.url)).value
    #expect(server.requests.map { $0.headers["Content-Length"] } == ["\(size)", "\(size)"])
    #expect(server.requests.allSatisfy { $0.body == body && $0.headers["Expect"] == nil })
  }

  @Test(arguments: TransportUnderTest.all, [nil, 8 << 20] as [Int?])
  func receivesALargeBody(_ subject: TransportUnderTest, limit: Int?) async throws {
    let body = Self.pattern(3_000_000)
    let server = try LoopbackServer { _ in .data(body) }
    let isWhole = try await subject.make().send(to: server.url, limit: limit).body.collect() == body
    #expect(isWhole)
    server.stop()
  }

  @Test(
    arguments: TransportUnderTest.all,
    [
      "HTTP/1.1 200 OK\r\nX:a, b\r\nContent-Length:2\r\n\r\nhi",
      "HTTP/1.1 200\r\nX: a, b\r\nContent-Length: 2\r\n\r\nhi",
      "HTTP/1.1 200 \r\nX: a\r\nx: b\r\nContent-Length: 2\r\nContent-Length: 2\r\n\r\nhi",
      "HTTP/1.1 200 OK\r\nX: a,\r\n\t b\r\nContent-Length: 2, 2\r\n\r\nhi",
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nX: no\r\n\r\nHTTP/1.1 200 OK\r\nX: a, b\r\n\r\nhi",
      "HTTP/1.0 200 \u{E9}\nY: \u{FF}\nX: a, b\n\nhi",
      "HTTP/1.1 200 OK\r\nX: a, b\r\nTransfer-Encoding: Chunked\r\n\r\n2;e=1\r\nhi\r\n0\r\nX: no\r\n\r\n",
    ])
  func readsAnUnusualReply(_ subject: TransportUnderTest, latin1: String) async throws {
    let server = try LoopbackServer { _ in
      [.raw(Data(latin1.unicodeScalars.map { UInt8($0.value) })), .close]
    }
    let reply = try await subject.make().send(to: server.url)
    #expect(reply.statusCode == 200 && reply.headers["X"] == "a, b")
    #expect(try await reply.body.collect() == Data("hi".utf8))
    server.stop()
  }

  @Test(
    arguments: TransportUnderTest.all,
    [
      "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nX: y\r\n\r\n",
      "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\nX: y\r\n\r\n",
    ])
  func failsOnAReplyThatIsCutAnywhere(_ subject: TransportUnderTest, whole: String) async throws {
    let bytes = Data(whole.utf8)
    let driver = subject.make()
    let server = try LoopbackServer { [.raw(bytes.prefix(Int($0.path.dropFirst()) ?? 0)), .close] }
    // libcurl does not miss the very last line feed of a chunked body, by which time all of it has arrived.
    for count in 0...bytes.count where count != bytes.count - 1 || !whole.contains("chunked") {
      let error = try await driver.error(from: server.url.appending(path: "\(count)"))
      #expect(error?.kind == (count < bytes.count ? .connectionLost : nil), "after \(count) bytes")
    }
    server.stop()
  }

  @Test(
    arguments: TransportUnderTest.all,
    [
      "Content-Length: 2\r\nContent-Length: 3\r\n\r\nhi!", "Content-Length: 2, 3\r\n\r\nhi!",
      "Content-Length: -2\r\n\r\nhi", "Content-Length: 2x\r\n\r\nhi",
      "Content-Length: 99999999999999999999\r\n\r\nhi",
      "Content-Length: 2\r\nTransfer-Encoding: identity\r\n\r\nhi",
      "Transfer-Encoding: chunked\r\n\r\nzz\r\nhi\r\n0\r\n\r\n",
    ])
  func refusesAContradictoryLength(_ subject: TransportUnderTest, rest: String) async throws {
    let server = try LoopbackServer { _ in [.raw("HTTP/1.1 200 OK\r\n" + rest), .close] }
    #expect(try await subject.make().error(from: server.url)?.kind == .invalidResponse)
    server.stop()
  }

  @Test(arguments: TransportUnderTest.all)
  func limitsTheBodyButNotAHeadRequestsLength(_ subject: TransportUnderTest) async throws {
    let server = try LoopbackServer(replies: [.text("four"), .chunked(["fo", "ur"]), .text("four")])
    var kinds: [NetworkError.Kind?] = []
    for method in [Request.Method.get, .get, .head] {
      kinds.append(try await subject.make().error(method, from: server.url, limit: 3)?.kind)
    }
    #expect(kinds == [.responseTooLarge, .responseTooLarge, nil])
    server.stop()
  }
}
