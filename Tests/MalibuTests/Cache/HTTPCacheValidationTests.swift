import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct HTTPCacheValidationTests {
  private let tagged = "Cache-Control: max-age=5|ETag: \"1\"|Last-Modified: \(HTTPCacheRig.noon)"

  @Test func a304RenewsTheFieldsButNotThoseOfTheBytes() async throws {
    let update = "Cache-Control: max-age=60|X-A: new|Content-Encoding: br|Content-MD5: x"
    let rig = try HTTPCacheRig(.cacheCase(tagged + "|X-A: old|X-B: old"), .cacheCase(update, status: 304))
    try await rig.send()
    for source in [Response.Source.revalidatedCache, .cache] {
      rig.clock.advance(by: 10)
      let reply = try await rig.send()
      #expect(reply.source == source && reply.statusCode == 200 && reply.cacheCaseBody == "one")
      let fields = ["X-A", "X-B", "Content-Encoding", "Content-MD5"].map { reply.headers[$0] }
      #expect(fields == ["new", "old", nil, nil])
    }
    let asked = rig.server.requests[1].headers
    #expect([asked["If-None-Match"], asked["If-Modified-Since"]] == ["\"1\"", HTTPCacheRig.noon])
  }

  @Test func a304ForAnotherTagIsNotBelieved() async throws {
    let rig = try HTTPCacheRig(.cacheCase(tagged), .cacheCase("ETag: \"2\"", status: 304), .text("two"))
    try await rig.send()
    #expect(try await rig.send("Pragma: no-cache").cacheCaseBody == "two")
  }

  @Test(arguments: [("\"1\"", true), ("\"2\"", false)]) func headRefreshes(tag: String, isKept: Bool)
    async throws
  {
    let head = LoopbackServer.Reply.head(headers: [
      "ETag": tag, "Cache-Control": "max-age=60", "Content-Length": "3",
    ])
    let rig = try HTTPCacheRig(.cacheCase(tagged), head, .text("two"))
    try await rig.send()
    rig.clock.advance(by: 10)
    try await rig.send("", .head("a"))
    #expect(try await rig.send().cacheCaseBody == (isKept ? "one" : "two"))
  }

  @Test(
    arguments: [
      ("If-None-Match: \"1\"", "304 "), ("If-None-Match: \"0\", W/\"1\"", "304 "),
      ("If-None-Match: *", "304 "),
      ("If-None-Match: \"2\"|If-Modified-Since: \(HTTPCacheRig.noon)", "200 one"),
      ("If-Modified-Since: \(HTTPCacheRig.noon)", "304 "),
      ("If-Modified-Since: Tue, 01 Jan 2030 11:00:00 GMT", "200 one"), ("If-Match: \"1\"", "200 two"),
      ("Range: bytes=0-1", "206 on"), ("Range: bytes=1-", "206 ne"), ("Range: bytes=-1", "206 e"),
      ("Range: bytes=1-99999999999999999999", "206 ne"), ("Range: bytes=3-", "416 "),
      ("Range: bytes=-0", "416 "),
      ("Range: bytes=2-1", "200 one"), ("Range: bytes=0-0,2-2", "200 one"),
      ("Range: bytes=0-0|If-Range: \"1\"", "206 o"), ("Range: bytes=0-0|If-Range: \"2\"", "200 one"),
    ] as [(String, String)])
  func conditionsAndRanges(request: String, expected: String) async throws {
    let rig = try HTTPCacheRig(.cacheCase(tagged), .text("two"))
    try await rig.send()
    let reply = try await rig.send(request)
    #expect("\(reply.statusCode) \(reply.cacheCaseBody)" == expected)
  }

  @Test func aPartIsNeverServedAsTheWhole() async throws {
    let rig = try HTTPCacheRig(
      .cacheCase(tagged + "|Content-Range: bytes 0-0/3", "o", status: 206), .text("one"))
    try await rig.send("Range: bytes=0-0")
    #expect(try await rig.send().cacheCaseBody == "one")
  }

  @Test(
    arguments: [
      ("stale-if-error=60", "x", 200), ("stale-if-error=4", "x", 503), ("x", "x", 503),
      ("x", "stale-if-error=60", 200), ("stale-if-error=60, must-revalidate", "x", 503),
      ("stale-if-error=60", "no-cache", 503),
    ] as [(String, String, Int)])
  func staleIfError(reply: String, request: String, status: Int) async throws {
    let rig = try HTTPCacheRig(
      .cacheCase("Cache-Control: max-age=5, " + reply), .cacheCase("Cache-Control: max-age=60", status: 503),
      .close)
    try await rig.send()
    rig.clock.advance(by: 10)
    #expect(try await rig.send("Cache-Control: " + request).statusCode == status)
    #expect((try? await rig.send("Cache-Control: " + request).statusCode) ?? 503 == status)
  }

  @Test(arguments: [true, false]) func aStandInIsJudgedWhenTheErrorComes(isWritten: Bool) async throws {
    let gate = LoopbackServer.Gate()
    let rig = try HTTPCacheRig(
      .cacheCase("Cache-Control: max-age=0, stale-if-error=60"), [.wait(for: gate), .status(503)],
      .status(200))
    try await rig.send()
    let slow = rig.api.request(.get("a"))
    _ = try await rig.server.waitForRequests(2)
    if isWritten { try await rig.send("", .delete("a")) } else { rig.clock.advance(by: 61) }
    gate.open()
    #expect(try await slow.value.statusCode == 503)
  }

  @Test(arguments: [(10.0, "one"), (70.0, "two")]) func staleWhileRevalidate(age: Double, body: String)
    async throws
  {
    let rig = try HTTPCacheRig(
      .cacheCase("Cache-Control: max-age=5, stale-while-revalidate=60|ETag: \"1\""), .text("two"))
    try await rig.send()
    rig.clock.advance(by: age)
    #expect(try await rig.send().cacheCaseBody == body)
    #expect(try await rig.server.waitForRequests(2)[1].headers["If-None-Match"] == "\"1\"")
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func nginxWithGzip() async throws {
    let nginx = try await Nginx(server: "gzip on; gzip_vary on; gzip_types text/plain; expires 1h;")
    try nginx.files.write(Nginx.longText, to: "text")
    let api = client(for: nginx.url) { $0.cache = MemoryCache() }
    var replies: [Response] = []
    for lines in ["", "", "Cache-Control: no-cache", ""] {
      replies.append(try await api.request(HTTPCacheRig.request(lines, .get("text"))).value)
    }
    #expect(replies.map(\.source) == [.network, .cache, .revalidatedCache, .cache])
    for reply in replies {
      #expect(reply.cacheCaseBody == Nginx.longText)
      #expect(reply.headers["Vary"] == "Accept-Encoding")
      #expect(reply.headers["ETag"]?.hasPrefix("W/") == true)
    }
  }
}
