import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RequestEncodingTests {
  private struct Names: ParameterEncoding {
    func encode(parameters: [String: Any]) throws -> Data? { Data(parameters.keys.sorted().joined().utf8) }
  }

  private struct Shelf: RequestConvertible {
    static let headers = ["X-A": "type", "X-B": "type", "X-C": "type", "user-agent": "type"]
    var request: Request { .post("a", parameters: ["a": 1], headers: ["x-a": "own", "content-TYPE": "a/b"]) }
  }

  private func sent(_ request: Request, configure: (inout SessionConfiguration) -> Void = { _ in })
    async throws -> LoopbackServer.Request
  {
    let server = try LoopbackServer { _ in .status(200) }
    _ = try await client(for: server.url, configure: configure).request(request).value
    return try #require(server.requests.first)
  }

  private static func model(_ value: Double, as type: ContentType) -> Request {
    var request = Request.post("a", contentType: type)
    request.body = .encodable(["ratio": value])
    return request
  }

  @Test func jsonIsExactAndSorted() async throws {
    let parameters: [String: Any] = [
      "f": Float(0.1), "e": [1, nil] as [Int?], "d": UInt64.max, "c": NSNumber(value: true),
      "b": NSNumber(value: 1), "a": String??.some("x") as Any, "z": String?.none as Any,
    ]
    let text = try await sent(.post("a", parameters: parameters)).text
    #expect(text == #"{"a":"x","b":1,"c":true,"d":18446744073709551615,"e":[1,null],"f":0.1}"#)
  }

  @Test(arguments: [
    (FormURLEncoder(), "a%5B%5D=1&a%5B%5D=2&b=true"),
    (FormURLEncoder(arrayStyle: .repeated, boolStyle: .numeric), "a=1&a=2&b=1"),
    (FormURLEncoder(arrayStyle: .indexed), "a%5B0%5D=1&a%5B1%5D=2&b=true"),
  ])
  func aClientCanReplaceAnEncoder(encoder: FormURLEncoder, query: String) async throws {
    let request = Request.get("a", parameters: ["b": true, "a": [1, 2]])
    #expect(try await sent(request) { $0.parameterEncoders[.query] = encoder }.query == query)
  }

  @Test func aRegisteredEncoderWritesItsType() async throws {
    Malibu.parameterEncoders[.custom("text/x-names")] = Names()
    let request = try await sent(
      .post("a", contentType: .custom("text/x-names"), parameters: ["b": 1, "a": 2]))
    #expect(request.text == "ab" && request.headers["Content-Type"] == "text/x-names")
  }

  @Test func aQueryGoesBesideAModel() async throws {
    var request = Self.model(0.5, as: .json)
    request.query = ["page": 2]
    let received = try await sent(request)
    #expect(received.target == "/a?page=2" && received.text == #"{"ratio":0.5}"#)
  }

  @Test func eachFormHasAFreshBoundary() async throws {
    let request = Request.upload(multipartParameters: ["a": 1], to: "a")
    let first = try await sent(request)
    let second = try await sent(request)
    #expect(first.headers["Content-Type"] != second.headers["Content-Type"])
    #expect(first.headers["Content-Length"] == String(first.body.count))
  }

  @Test func theNearestHeaderWinsInAnyCase() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = server.url
    settings.headers = ["X-A": "client", "x-b": "client"]
    _ = try await Networking<Shelf>(sessionConfiguration: settings).request(Shelf()).value
    let headers = try #require(server.requests.first).headers
    let values = ["X-A", "X-B", "X-C", "User-Agent", "Content-Type"].map(headers.values(for:))
    #expect(values == [["own"], ["client"], ["type"], ["type"], ["a/b"]])
    #expect(headers["Accept-Language"] != nil && headers["Accept-Encoding"] != nil)
  }

  private static let unsendable: [(Request, String)] = [
    (.post("a", parameters: ["outer": ["ratio": Double.nan]]), "outer[ratio]"),
    (.get("a", parameters: ["ratio": Float.infinity]), "ratio"),
    (.get("a", parameters: ["since": Date(timeIntervalSince1970: .nan)]), "since"),
    (.post("a", contentType: .custom("text/x-unknown"), parameters: ["a": 1]), "text/x-unknown"),
    (model(.nan, as: .json), "ratio"),
    (model(.nan, as: .formURLEncoded), "ratio"),
    (.get("a", headers: ["X-A": "1\r\nX-B: 2"]), "X-A"),
    (.get("a", headers: ["X-A": "1\n2\n"]), "X-A"),
    (.get("a", headers: ["X-A": "1\0"]), "X-A"),
    (.get("a", headers: ["X\nA": "1"]), "header name"),
    (Request(method: Request.Method(rawValue: "GET\r\n"), resource: "a"), "method"),
  ]

  @Test(arguments: unsendable.indices)
  func failsBeforeAnythingIsSent(index: Int) async throws {
    let (request, culprit) = Self.unsendable[index]
    let server = try LoopbackServer { _ in .status(200) }
    let error = try await failure(of: client(for: server.url).request(request))
    #expect(error.kind == .invalidRequest && error.reason.contains(culprit) && server.connectionCount == 0)
  }
}
