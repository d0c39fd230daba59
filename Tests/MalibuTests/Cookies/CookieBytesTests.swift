import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct CookieBytesTests {
  @Test(
    arguments: [[0xE9], [0xC3, 0xA9], [0xE9, 0xC3, 0xA9, 0xFF], [0xF4, 0x8F, 0xBB, 0xA9]] as [[UInt8]])
  func bytesReturnAsTheyCameAlsoThroughTheFile(bytes: [UInt8]) async throws {
    let folder = try TemporaryFolder()
    let pair = Array("n".utf8) + bytes + Array("=v".utf8) + bytes
    let server = try LoopbackServer(replies: [
      [.raw("HTTP/1.1 204 OK\r\nSet-Cookie: "), .raw(Data(pair)), .raw("; Max-Age=600\r\n\r\n")],
      .status(204), .status(204),
    ])
    func makeClient() -> Networking<Request> {
      var settings = SessionConfiguration.default
      settings.baseUrl = server.url
      settings.directory = folder.url
      return Networking(sessionConfiguration: settings)
    }
    let first = makeClient()
    _ = try await first.request(.get("a")).value
    for api in [first, makeClient()] {
      let line = try #require(try await api.request(.get("a")).value.request.headers["Cookie"])
      #expect(ByteEscapes.bytes(ifAnyIn: line) ?? Array(line.utf8) == pair)
      // The server reads a byte that is not UTF-8 as U+FFFD.
      #expect(server.requests.last?.headers["Cookie"] == String(decoding: pair, as: UTF8.self))
      #expect(
        api.cookies.all().map(\.value) == ["v" + bytes.withUnsafeBufferPointer(String.init(utf8OrLatin1:))])
    }
  }

  @Test func editedHeadersStillKnowWhichValuesWereNotUTF8() {
    var block = HeaderBlock()
    (Array("Set-Cookie: a=".utf8) + [0xE9]).withUnsafeBufferPointer { block.append(line: $0) }
    var edited = Headers(block)
    var merged = ["Set-Cookie": "b=é"] as Headers
    edited.append("b=é", for: "Set-Cookie")
    merged.override(with: edited)
    #expect(edited.latin1Values == ["a=é"] && merged.latin1Values == ["a=é"])
  }
}
