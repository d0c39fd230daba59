import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct FileRangeTests {
  private func put(_ range: Range<Int64>, of file: URL) -> Request {
    var request = Request.put("part")
    request.body = .file(file, range: range)
    return request
  }

  @Test(arguments: [0..<0, 0..<1, 7..<600_000, 999_999..<1_000_000, 1_000_000..<1_000_000] as [Range<Int64>])
  func onlyTheRangeIsSentAlsoAfterARedirect(range: Range<Int64>) async throws {
    let bytes = Data((0..<1_000_000).lazy.map { UInt8($0 % 251) })
    let server = try LoopbackServer(replies: [.status(307, headers: ["Location": "/b"]), .status(200)])
    _ = try await client(for: server.url).request(put(range, of: TemporaryFolder().write(bytes, to: "a")))
      .value
    let part = Data(bytes.dropFirst(Int(range.lowerBound)).prefix(range.count))
    #expect(server.requests.map(\.body) == [part, part])
    #expect(server.requests.first?.headers["Content-Length"] == "\(range.count)")
  }

  @Test(
    arguments: [-1..<2, 0..<11, 11..<11, .min ..< .max] as [Range<Int64>],
    [StorePolicy.unspecified, .durable])
  func aRangeOutsideTheFileIsRefused(range: Range<Int64>, policy: StorePolicy) async throws {
    let rig = try OfflineRig()
    let file = try rig.folder.write("0123456789", to: "a")
    var request = put(range, of: file)
    request.storePolicy = policy
    try await OfflineRig.expectNotStored(rig.api.request(request), .invalidRequest, saying: file.path)
  }

  @Test func theOfflineStoreCopiesOnlyTheRange() async throws {
    let rig = try OfflineRig()
    var request = put(2..<5, of: try rig.folder.write("0123456789", to: "a"))
    request.storePolicy = .durable
    try await rig.fill([request])
    #expect(try rig.copies.map { try Data(contentsOf: $0) } == [Data("234".utf8)])
    let server = try rig.serve()
    try await rig.replay()
    #expect(server.requests.map(\.text) == ["234"])
  }
}
