import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineCompressionTests {
  @Test(arguments: [false, true])
  func aStoredRequestKeepsItsOwnChoiceAndElseTakesTheClients(setting: Bool) async throws {
    let rig = try OfflineRig { $0.compressesBody = setting }
    let choices: [Bool?] = [true, false, nil]
    try await rig.fill(
      choices.map { choice in
        var request = Request.write("a", number: 1)
        request.compressesBody = choice
        return request
      })
    #expect(try rig.store.pending().map(\.request.compressesBody) == choices)
    let server = try rig.serve()
    try await rig.replay()
    #expect(server.requests.map { $0.text != #"{"n":1}"# } == [true, false, setting])
    #expect(try await server.requests.first?.gunzipped() == Data(#"{"n":1}"#.utf8))
  }

  @Test func aStoredFileIsCompressed() async throws {
    let rig = try OfflineRig()
    let file = try rig.folder.write("a file", to: "text")
    try await rig.fill([Request.upload(file: file, to: "a", storePolicy: .durable).compressed])
    let server = try rig.serve()
    try await rig.replay()
    #expect(try await server.requests.first?.gunzipped() == Data("a file".utf8))
  }

  @Test func aBatchIsCompressedAsAWholeAndTakesNoMemberThatChoseOtherwise() async throws {
    let rig = try OfflineRig { $0.offline.batching["e"] = .jsonArray(maxCount: 9) }
    let events = (1...2).map { number in Request.write("a", number: number) { $0.batch = "e" } }
    try await rig.fill(events.map(\.compressed) + events)
    let server = try rig.serve()
    try await rig.replay()
    #expect(try await server.requests.first?.gunzipped() == Data(#"[{"n":1},{"n":2}]"#.utf8))
    #expect(server.requests.dropFirst().map(\.text) == [#"[{"n":1},{"n":2}]"#])
  }
}
