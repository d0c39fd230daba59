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
    arguments: TransportUnderTest.curl,
    [
      (gzip, "gzip"), (gzip, "X-GZIP"), (zlib, "deflate"), (raw, "deflate"), (twoMembers, "gzip"),
      (gzipInZlib, "gzip, deflate"), ("aGVsbG8=", "identity"),
    ])
  func decodes(_ subject: TransportUnderTest, sample: (String, String)) async throws {
    let server = try serve(sample.0, as: sample.1)
    #expect(try await subject.make().text(from: server.url) == "hello")
    server.stop()
  }

  @Test(arguments: TransportUnderTest.curl, [gzip, zlib, raw])
  func failsOnAStreamThatIsCutButNotOnAnEmptyOne(_ subject: TransportUnderTest, sample: String) async throws {
    let (server, driver) = (try serve(sample, as: "deflate"), subject.make())
    for count in 0..<(Data(base64Encoded: sample)?.count ?? 0) {
      for limit in [nil, 100] {
        let error = try await driver.error(from: server.url.appending(path: "\(count)"), limit: limit)
        #expect(error?.kind == (count == 0 ? nil : .connectionLost), "after \(count) bytes")
      }
    }
    server.stop()
  }

  @Test(arguments: TransportUnderTest.curl, [(badChecksum, "gzip"), (brotli, "br"), (zstd, "zstd")])
  func refusesWhatItCannotDecode(_ subject: TransportUnderTest, sample: (String, String)) async throws {
    let server = try serve(sample.0, as: sample.1)
    let error = try await subject.make().error(from: server.url)
    #expect(error?.kind == .invalidResponse && error?.wasSent == true)
    server.stop()
  }

  @Test(arguments: TransportUnderTest.curl)
  func limitsTheDecodedSize(_ subject: TransportUnderTest) async throws {
    let (server, driver) = (try serve(Self.millionZerosGzippedTwice, as: "gzip, gzip"), subject.make())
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
