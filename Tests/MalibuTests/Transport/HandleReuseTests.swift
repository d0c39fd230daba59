import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct HandleReuseTests {
  @Test(arguments: [
    "Content-Length: 2\r\nTransfer-Encoding: chunked", "Transfer-Encoding: Chunked\r\nContent-Length: 99",
  ])
  func chunksWinOverALengthAndTheConnectionIsNotReused(fields: String) async throws {
    let server = try LoopbackServer { _ in .raw("HTTP/1.1 200 OK\r\n\(fields)\r\n\r\n5\r\nhello\r\n0\r\n\r\n")
    }
    let api = client(for: server.url)
    for _ in 0..<2 {
      let response = try await api.request(.get("a")).value
      #expect(response.data == Data("hello".utf8) && response.headers["Content-Length"] == nil)
    }
    #expect(server.connectionCount == 2)
  }

  @Test func nothingOfOneRequestReachesTheNext() async throws {
    let server = try LoopbackServer { _ in .text("ok") }
    let api = client(for: server.url, mode: .sync)
    let requests: [Request] = [
      .upload(data: Data("a long body".utf8), to: "1", headers: ["X-Secret": "1"]),
      .upload(data: Data("short".utf8), to: "2"), .upload(data: Data("a far longer body".utf8), to: "3"),
      .post("4"),
      .head("5"), .get("6", headers: ["X-Secret": "2"]), .get("7"), .delete("8"),
      .get("9", headers: ["x-secret": "2"]),
    ]
    let responses = try await when(requests.map { api.request($0) }).value
    #expect(server.requests.map(\.method) == requests.map(\.method.rawValue))
    #expect(
      server.requests.map(\.text) == ["a long body", "short", "a far longer body", "", "", "", "", "", ""])
    #expect(server.requests.map { $0.headers["X-Secret"] } == ["1", nil, nil, nil, nil, "2", nil, nil, "2"])
    #expect(responses.map(\.data.count) == [2, 2, 2, 2, 0, 2, 2, 2, 2])
  }

  @Test func aBacklogForOneHostDoesNotHoldUpAnother() async throws {
    let stuck = try LoopbackServer { _ in .stall }
    let free = try LoopbackServer { _ in .status(204) }
    let api = client(for: stuck.url) { $0.maxConnectionsPerHost = 2 }
    let backlog = when(settled: (0..<1500).map { api.request(.get("\($0)")) })
    #expect(try await api.request(.get(free.url)).timeout(60).value.statusCode == 204)
    api.cancelAllRequests()
    #expect(try await backlog.value.count == 1500)
  }
}
