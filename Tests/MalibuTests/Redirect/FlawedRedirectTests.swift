import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct FlawedRedirectTests {
  private static let faults = ["cut", "gzip", "br"]

  private static func redirect(_ status: Int = 302, to path: String, fault: String) -> LoopbackServer.Reply {
    var headers: Headers = ["Location": path, "Set-Cookie": "seen=1"]
    headers[fault == "cut" ? "Content-Length" : "Content-Encoding"] = fault == "cut" ? "99" : fault
    let whole = LoopbackServer.Reply.text("Moved", status: status, headers: headers)
    return fault == "cut" ? [whole, .close] : whole
  }

  @Test(arguments: faults, [false, true])
  func isFollowedWithItsCookiesWhateverItsBody(fault: String, usesLibcurl: Bool) async throws {
    let server = try LoopbackServer(replies: [
      Self.redirect(to: "/b", fault: fault), Self.redirect(to: "/c", fault: fault), .text("there"),
    ])
    let api = client(for: server.url) { $0.decodesBrotliAndZstd = usesLibcurl }
    let response = try await api.request(.get("a")).value
    #expect(response.data == Data("there".utf8) && response.redirects.map(\.url.path) == ["/a", "/b"])
    #expect(server.requests.map { $0.headers["Cookie"] } == [nil, "seen=1", "seen=1"])
  }

  @Test(arguments: faults)
  func isStillAnErrorForACallerWhoWouldGetIt(fault: String) async throws {
    let server = try LoopbackServer { Self.redirect(to: $0.path == "/empty" ? "" : "/a", fault: fault) }
    #expect(
      try await kind(of: client(for: server.url) { $0.followsRedirects = false }.request(.get("a"))) != nil)
    #expect(try await kind(of: client(for: server.url).request(.get("empty"))) != nil)
    #expect(server.requests.count == 2)
    #expect(try await kind(of: client(for: server.url).request(.get("a"))) == .tooManyRedirects)
  }

  @Test func aWriteStillOutdatesTheCache() async throws {
    let fresh: Headers = ["Cache-Control": "max-age=600", "Set-Cookie": "seen=1"]
    let server = try LoopbackServer(replies: [
      .text("old", headers: fresh), Self.redirect(303, to: "/a", fault: "cut"), .text("new", headers: fresh),
    ])
    let api = client(for: server.url) { $0.cookies = .off }
    _ = try await api.request(.get("a")).value
    #expect(try await api.request(.post("a")).toString().value == "new")
  }

  @Test func theOutboxGoesByWhatBecameOfTheNextHop() async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { $0.path == "/a" ? Self.redirect(307, to: "/b", fault: "cut") : .close }
    let error = try await failure(of: rig.post("a", .durable))
    #expect(error.isStored && error.kind == .connectionLost)
    #expect(try rig.pending == ["a"] && server.requests.contains { $0.path == "/b" })
  }

  @Test(arguments: ["", " "]) func anEmptyLocationIsHandedOver(location: String) async throws {
    let server = try LoopbackServer { _ in .status(302, headers: ["Location": location]) }
    #expect(try await client(for: server.url).request(.get("a")).value.statusCode == 302)
    #expect(server.requests.count == 1)
  }

  @Test(
    arguments: [([0xE9], "%E9"), ([0xC3, 0xA9], "%C3%A9"), ([0xC3, 0xA9, 0xE9], "%C3%A9%E9")]
      as [([UInt8], String)])
  func theBytesOfALocationReturnAsTheyCame(bytes: [UInt8], escaped: String) async throws {
    let start = "HTTP/1.1 301 Moved\r\nCache-Control: max-age=600\r\nContent-Length: 0\r\nLocation: /b"
    let server = try LoopbackServer {
      $0.path == "/a"
        ? [.raw(start), .raw(Data(bytes)), .raw("?q="), .raw(Data(bytes)), .raw("\r\n\r\n")] : .status(200)
    }
    let api = client(for: server.url)
    let target = "/b\(escaped)?q=\(escaped)"
    for _ in 1...2 { _ = try await api.request(.get("a")).value }
    #expect(server.requests.map(\.target) == ["/a", target, target])
  }
}
