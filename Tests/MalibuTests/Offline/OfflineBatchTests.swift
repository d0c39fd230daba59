import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineBatchTests {
  private func rig(_ batching: Batching = .jsonArray(maxCount: 4), maxAttempts: Int? = nil) throws
    -> OfflineRig
  {
    try OfflineRig {
      $0.offline.batching["e"] = batching
      $0.offline.maxAttempts = maxAttempts
    }
  }

  private func event(_ number: Int, to resource: String = "events") -> Request {
    .write(resource, number: number) { $0.batch = "e" }
  }

  private static func numbers(in request: LoopbackServer.Request) -> [Int] {
    ((try? JSONDecoder().decode([[String: Int]].self, from: request.body)) ?? []).compactMap { $0["n"] }
  }

  @Test func onlyNeighboursThatAreAlikeShareARequest() async throws {
    let rig = try rig()
    let delivered = Locked<[Int64]>([])
    let ids = try await rig.fill(
      (0..<6).map { event($0) } + [
        event(6, to: "other"), event(7), event(8).adding(headers: ["X": "1"]), event(9),
        event(10).adding(headers: ["Idempotency-Key": "mine"]), event(11), .write("events"), event(12),
      ])
    rig.store.onDelivery = { entry, _ in delivered.withLock { $0.append(entry.id) } }
    let server = try rig.serve()
    #expect(try await rig.replay().delivered.map(\.id) == ids && delivered.value == ids)
    #expect(
      server.requests.map(Self.numbers) == [[0, 1, 2, 3], [4, 5], [6], [7], [8], [9], [10], [11], [], [12]])
    #expect(server.keys[6] == "mine" && Set(server.keys).count == 10)
  }

  @Test func aBatchIsCappedInBytes() async throws {
    let rig = try rig(.jsonArray(maxCount: 100, maxBytes: 25))
    try await rig.fill((0..<7).map { event($0) })
    let server = try rig.serve()
    try await rig.replay()
    #expect(server.requests.map(\.body.count) == [25, 25, 9])
  }

  @Test(arguments: [false, true])
  func otherFormatsHaveTheirOwnTypeAndBytes(isCustom: Bool) async throws {
    let custom = Batching(contentType: .custom("text/plain"), maxCount: 9) {
      Data($0.joined(separator: [0x7C]))
    }
    let rig = try rig(isCustom ? custom : .jsonLines(maxCount: 9))
    var pretty = event(0)
    pretty.parameters = [:]
    pretty.body = .data(Data("[\r\n1]".utf8))
    try await rig.fill([pretty, event(2)])
    let server = try rig.serve()
    try await rig.replay()
    #expect(server.requests.map(\.text) == [isCustom ? "[\r\n1]|{\"n\":2}" : "[1]\n{\"n\":2}\n"])
    #expect(
      server.requests.first?.headers["Content-Type"] == (isCustom ? "text/plain" : "application/x-ndjson"))
  }

  @Test func aBatchThatMayHaveArrivedIsRepeatedAsItWas() async throws {
    let rig = try rig()
    let ids = try await rig.fill([event(0), event(1)])
    let server = try rig.serve(replies: [.close, .status(201), .status(201)])
    try await rig.replay()
    try await rig.fill([event(2)])
    #expect(try !rig.store.replace(ids[1], with: event(9)))
    _ = try await rig.anotherClient { $0.offline.batching["e"] = .jsonArray(maxCount: 1) }.replay().value
    #expect(server.requests.map(Self.numbers) == [[0, 1], [0, 1], [2]])
    #expect(server.keys[0] == server.keys[1] && server.keys[1] != server.keys[2])
  }

  @Test(arguments: [false, true])
  func anEntryThatWasTriedAloneStaysAloneUnlessNothingWasSent(wasSent: Bool) async throws {
    let rig = try rig()
    try await rig.fill([event(0)])
    if !wasSent { try await rig.replay() }
    let server = try rig.serve { .status(wasSent && $0.number == 1 ? 503 : 201) }
    if wasSent { try await rig.replay() }
    try await rig.fill([event(1), event(2)])
    try await rig.replay()
    #expect(server.requests.map(Self.numbers) == (wasSent ? [[0], [0], [1, 2]] : [[0, 1, 2]]))
  }

  @Test(arguments: [413, 422], [0, 11, 15])
  func aRefusedBatchIsHalvedUntilTheOffenderFailsAlone(status: Int, offender: Int) async throws {
    let rig = try rig(.jsonArray(maxCount: 16))
    let ids = try await rig.fill((0..<16).map { event($0) })
    let server = try rig.serve { .status(Self.numbers(in: $0).contains(offender) ? status : 201) }
    #expect(try await rig.replay().failed.map(\.id) == [ids[offender]])
    let accepted = server.requests.map(Self.numbers).filter { !$0.contains(offender) }
    #expect(Array(accepted.joined()) == (0..<16).filter { $0 != offender })
    #expect(server.requests.count <= 9 && Set(server.keys).count == server.requests.count)
  }

  @Test(arguments: ["refused", "given up", "expired", "held"])
  func aBatchThatMayHaveArrivedFailsAndComesBackWholeUnderItsKey(fate: String) async throws {
    let clock = ManualClock()
    let rig = try OfflineRig {
      $0.clock = clock
      $0.offline.batching["e"] = .jsonArray(maxCount: 4)
      $0.offline.maxAttempts = fate == "given up" ? 2 : nil
    }
    let ids = try await rig.fill(
      (0..<4).map { number in
        Request.write("events", number: number) {
          $0.batch = "e"
          $0.expiresAfter = 60
        }
      })
    let second = ["refused": 404, "given up": 500, "held": 303][fate] ?? 201
    let server = try rig.serve { $0.number == 1 ? .close : .status($0.number == 2 ? second : 201) }
    try await rig.replay()
    #expect(try !rig.store.remove(ids[1]) && rig.pending.count == 4)
    if fate == "expired" { clock.advance(by: 61) }
    #expect(try await rig.replay().failed.map(\.id) == ids)
    #expect(try rig.store.failed().allSatisfy(\.mayHaveArrived) && rig.store.retry(ids[2]))
    #expect(try await rig.replay().delivered.map(\.id) == ids)
    #expect(Set(server.requests.map(Self.numbers)) == [[0, 1, 2, 3]] && Set(server.keys).count == 1)
  }

  @Test func classifyIsAskedAboutEachMember() async throws {
    let rig = try OfflineRig {
      $0.offline.batching["e"] = .jsonArray(maxCount: 4)
      $0.offline.classify = { entry, response in
        guard response.statusCode == 207, let index = entry.indexInBatch else { return nil }
        return [nil, .fail, nil, .retry][index]
      }
    }
    let ids = try await rig.fill((0..<4).map { event($0) })
    let server = try rig.serve(replies: [.text("why", status: 207), .status(201)])
    let seen = Locked<[Int64]>([])
    rig.store.onDelivery = { entry, _ in seen.withLock { $0.append(entry.id) } }
    #expect(try await rig.replay().failed.map(\.id) == [ids[1]] && seen.value == [ids[0], ids[2]])
    #expect(try rig.store.failed().first?.refusal?.data == Data("why".utf8))
    #expect(try await rig.replay().delivered.map(\.id) == [ids[3]])
    #expect(server.requests.map(Self.numbers) == [[0, 1, 2, 3], [3]] && Set(server.keys).count == 2)
  }

  @Test(arguments: [false, true])
  func aMultiStatusThatClassifySaysNothingAboutDeletesNoMember(hasClassify: Bool) async throws {
    let rig = try OfflineRig {
      $0.offline.batching["e"] = .jsonArray(maxCount: 4)
      if hasClassify { $0.offline.classify = { $1.statusCode == 412 ? .hold : nil } }
    }
    let ids = try await rig.fill((0..<4).map { event($0) })
    let server = try rig.serve { _ in .status(207) }
    #expect(try await rig.replay().failed.map(\.id) == ids && server.requests.count == 1)
    #expect(try rig.store.failed().allSatisfy { $0.lastFailure?.reason.contains("classify") == true })
  }

  @Test func aMultiStatusWhoseBodyIsCutDeletesNoMember() async throws {
    let rig = try OfflineRig {
      $0.offline.batching["e"] = .jsonArray(maxCount: 4)
      $0.offline.classify = { $1.data.contains(UInt8(ascii: "!")) ? .fail : .delivered }
    }
    let ids = try await rig.fill([event(0), event(1)])
    let cut: LoopbackServer.Reply = [
      .raw("HTTP/1.1 207 Multi-Status\r\nContent-Length: 9\r\n\r\nab"), .close,
    ]
    let server = try rig.serve(replies: [cut, .text("ab!", status: 207)])
    #expect(try await rig.replay().remaining == 2)
    #expect(try await rig.replay().failed.map(\.id) == ids && Set(server.keys).count == 1)
  }

  @Test func noMemberLeavesAFailedBatchThatMayHaveArrivedAlone() async throws {
    let rig = try rig()
    let ids = try await rig.fill((0..<3).map { event($0) })
    let server = try rig.serve(replies: [.close, .status(404)])
    for _ in 0..<2 { try await rig.replay() }
    #expect(try !rig.store.remove(ids[1]) && !rig.store.replace(ids[1], with: event(9)))
    #expect(try rig.failed.count == 3 && server.requests.count == 2)
    #expect(try rig.store.remove(ids[1], force: true) && rig.failed.isEmpty)
  }

  @Test func aBatchIsGivenUpWholeThoughItsFirstMemberHasHadMoreAttempts() async throws {
    let rig = try rig(maxAttempts: 2)
    try await rig.fill([event(0)])
    let server = try rig.serve(replies: [.status(429), .close, .status(500), .status(201)])
    try await rig.replay()
    let ids = try await rig.fill([event(1)])
    #expect(try await rig.replay().remaining == 2)
    #expect(try await rig.replay().failed.map(\.id) == ids && rig.store.retry(ids[0]))
    #expect(try await rig.replay().delivered.map(\.id) == ids)
    #expect(server.requests.map(Self.numbers) == [[0], [0, 1], [0, 1], [0, 1]])
  }

  @Test(arguments: [
    ([503], 422, 1), ([503, 429], 413, 1), ([503], 404, 4), ([0, 503], 422, 4), ([503, 502], 422, 4),
  ])
  func onlyABatchThatMetNothingButABusyServerIsHalvedForItsContent(before: [Int], status: Int, failures: Int)
    async throws
  {
    let rig = try rig()
    try await rig.fill((0..<4).map { event($0) })
    let server = try rig.serve { request in
      guard request.number > before.count else {
        return before[request.number - 1] == 0 ? .close : .status(before[request.number - 1])
      }
      return .status(Self.numbers(in: request).contains(3) ? status : 201)
    }
    for _ in before { try await rig.replay() }
    #expect(try await rig.replay().failed.count == failures && rig.pending.isEmpty)
    #expect((Set(server.keys).count == 1) == (failures == 4))
  }

  @Test func everyMembersPromiseGetsTheReply() async throws {
    let rig = try rig()
    let gate = LoopbackServer.Gate()
    let server = try rig.serve { [.wait(for: gate), .text($0.text)] }
    let first = rig.api.request(event(0)).toString()
    _ = try await server.waitForRequests(1)
    let others = (1...2).map { rig.api.request(event($0)).toString() }
    gate.open()
    let both = #"[{"n":1},{"n":2}]"#
    #expect(try await when([first] + others).timeout(60).value == [#"[{"n":0}]"#, both, both])
  }

  @Test func aRequestThatCannotBeBatchedIsRefused() async throws {
    let rig = try rig()
    let file = try rig.folder.write("1", to: "a.json")
    let bodies: [Request.Body?] = [nil, .file(file), .data(Data("1,2".utf8)), .data(Data("\u{FEFF}1".utf8))]
    for body in bodies {
      var request = Request.write("events") { $0.batch = "e" }
      request.body = body
      try await OfflineRig.expectNotStored(rig.api.request(request), .invalidRequest, saying: "batch")
    }
    let unknown = Request.write("events", number: 1) { $0.batch = "typo" }
    try await OfflineRig.expectNotStored(rig.api.request(unknown), .invalidRequest, saying: "typo")
  }
}
