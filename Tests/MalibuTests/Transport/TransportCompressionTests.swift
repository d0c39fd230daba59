import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// The samples were made with Python's gzip and zlib modules, and are in Base64.
@Suite(.timeLimit(.minutes(3))) struct TransportCompressionTests {
  private static let gzip = "H4sIAAAAAAACA8tIzcnJBwCGphA2BQAAAA=="
  private static let zlib = "eJzLSM3JyQcABiwCFQ=="
  private static let raw = "y0jNyckHAA=="
  private static let brotli = "CwKAaGVsbG8D"
  private static let zstd = "KLUv/SAFKQAAaGVsbG8="
  private static let twoMembers = "H4sIAAAAAAACA8tIBQCHZiXRAgAAAB+LCAAAAAAAAgPLyckHADSzyaoDAAAA"
  private static let gzipInZlib = "eJyT7+ZgAAEm5tMeZ0+eZGdoWyZgxgoUAABIAQWo"
  private static let badChecksum = "H4sIAAAAAAACA8tIzcnJBwCGphE2BQAAAA=="
  private static let millionZerosGzippedTwice =
    "H4sIAAAAAAACA5Pv5mAAASbmtwcZGYGMJoX/6/M8HBgZRsEoGAVDHqxnm3e6UsjBiZ8BAIx5wxjrAwAA"

  /// Serves `sample`, cut to the number of bytes in the path if there is one.
  private func serve(_ sample: String, as coding: String) throws -> LoopbackServer {
    let bytes = try #require(Data(base64Encoded: sample))
    return try LoopbackServer {
      .data(bytes.prefix(Int($0.path.dropFirst()) ?? .max), headers: ["Content-Encoding": coding])
    }
  }

  @Test(
    arguments: TransportUnderTest.all,
    [
      (gzip, "gzip"), (gzip, "X-GZIP"), (zlib, "deflate"), (raw, "deflate"), (twoMembers, "gzip"),
      (gzipInZlib, "gzip, deflate"), ("aGVsbG8=", "identity"),
    ])
  func decodes(_ subject: TransportUnderTest, sample: (String, String)) async throws {
    let server = try serve(sample.0, as: sample.1)
    #expect(try await subject.make().text(from: server.url) == "hello")
    server.stop()
  }

  @Test(arguments: TransportUnderTest.all, [gzip, zlib, raw])
  func failsOnAStreamThatIsCutButNotOnAnEmptyOne(_ subject: TransportUnderTest, sample: String) async throws {
    let server = try serve(sample, as: "deflate")
    let driver = subject.make()
    for count in 0..<(Data(base64Encoded: sample)?.count ?? 0) {
      for limit in [nil, 100] {
        let error = try await driver.error(from: server.url.appending(path: "\(count)"), limit: limit)
        #expect(error?.kind == (count == 0 ? nil : .connectionLost), "after \(count) bytes")
      }
    }
    server.stop()
  }

  @Test(arguments: TransportUnderTest.all, [(badChecksum, "gzip"), (brotli, "br"), (zstd, "zstd")])
  func refusesWhatItCannotDecode(_ subject: TransportUnderTest, sample: (String, String)) async throws {
    let server = try serve(sample.0, as: sample.1)
    let error = try await subject.make().error(from: server.url)
    #expect(error?.kind == .invalidResponse && error?.wasSent == true)
    #expect(error?.reason.contains("decodesBrotliAndZstd") == (sample.1 != "gzip"))
    server.stop()
  }

  @Test(arguments: [true, false]) func aGzipFileThatIsCutReplacesNothing(decompresses: Bool) async throws {
    let whole = try #require(Data(base64Encoded: Self.twoMembers))
    let head = LoopbackServer.Reply.head(headers: ["Content-Encoding": "gzip", "Connection": "close"])
    let bodies = [whole, whole.prefix(12), whole.dropLast(), Data("mislabelled".utf8)]
    let server = try LoopbackServer(replies: bodies.map { [head, .raw($0), .close] })
    let api = client(for: server.url)
    let file = try TemporaryFolder().file("a.tar.gz")
    var request = Request.get("a.tar.gz")
    request.decompresses = decompresses
    _ = try await api.download(request, to: file).value
    for _ in 0..<2 { #expect(try await kind(of: api.download(request, to: file)) == .connectionLost) }
    #expect(try Data(contentsOf: file) == whole)
    _ = try await api.download(request, to: file).value
    #expect(try Data(contentsOf: file) == bodies[3])
  }

  private static let endings: [(sample: String, ending: [UInt8], kind: NetworkError.Kind?)] = [
    (gzip, [0x20], nil), (gzip, Array("\n<html>\u{1F}".utf8), nil), (zlib, Array("  \r\n".utf8), nil),
    (raw, [0x06, 0x2C, 0x02, 0x15], nil), (raw, [0x06, 0x2C, 0x02, 0x16], .invalidResponse),
    (raw, [0x06, 0x2C], .connectionLost), (gzip, [0x1F], .connectionLost),
    (gzip, [0x1F, 0x8B, 8], .connectionLost),
    (badChecksum, [0x20], .invalidResponse),
  ]

  @Test(arguments: endings, [1, 100])
  func ignoresOnlyHarmlessBytesAfterTheEnd(
    given: (sample: String, ending: [UInt8], kind: NetworkError.Kind?), chunkSize: Int
  ) async throws {
    let unread = Locked(try #require(Data(base64Encoded: given.sample)) + given.ending)
    let body = ByteStream {
      unread.withLock { bytes in
        defer { bytes = bytes.dropFirst(chunkSize) }
        return bytes.isEmpty ? nil : Data(bytes.prefix(chunkSize))
      }
    }
    let reply = Reply(statusCode: 200, headers: ["Content-Encoding": "gzip"], body: body)
    do {
      let decoded = try await ContentDecoding.decoded(
        reply, answering: PreparedRequest(url: "http://127.0.0.1"))
      #expect(decoded.body.whole == Data("hello".utf8) && given.kind == nil)
    } catch let error as NetworkError {
      #expect(error.kind == given.kind)
    }
  }

  /// Two zlib streams, and raw deflate whose Adler-32 starts as gzip does.
  @Test(arguments: [
    ("eJzLSM3JyQcABiwCFXicy0jNyckHAAYsAhU=", "hellohello"), ("S0lMTEouqShIKk8qBgAfiwT2", "daabctxpbwbs"),
  ])
  func tellsAnotherStreamFromAChecksum(sample: String, text: String) async throws {
    let server = try serve(sample, as: "deflate")
    #expect(try await client(for: server.url).request(.get("")).value.data == Data(text.utf8))
  }

  @Test(arguments: TransportUnderTest.all)
  func limitsTheDecodedSize(_ subject: TransportUnderTest) async throws {
    let server = try serve(Self.millionZerosGzippedTwice, as: "gzip, gzip")
    let driver = subject.make()
    #expect(try await driver.error(from: server.url, limit: 999_999)?.kind == .responseTooLarge)
    #expect(try await driver.send(to: server.url, limit: 1_000_000).body.collect().count == 1_000_000)
    server.stop()
  }

  @Test(arguments: [(gzip, "gzip"), (brotli, "br"), (zstd, "zstd")])
  func offersAndDecodesMoreWhenAskedTo(sample: String, coding: String) async throws {
    let server = try serve(sample, as: coding)
    let reply = client(for: server.url) { $0.decodesBrotliAndZstd = true }.request(.get(""))
    // Not every build of libcurl has both.
    if try await server.waitForRequests(1)[0].headers["Accept-Encoding"]?.contains(coding) == true {
      #expect(try await reply.value.data == Data("hello".utf8))
    } else {
      #expect(try await failure(of: reply).kind == .invalidResponse && coding != "gzip")
    }
  }
}
