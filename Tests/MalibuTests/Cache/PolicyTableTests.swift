import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct PolicyTableTests {
  enum Entry: CaseIterable { case fresh, expired, none }
  enum Call: CaseIterable { case updates, load, request }

  struct Row {
    let policy: CachePolicy
    let values: [Entry: [String]]

    init(_ policy: CachePolicy, fresh: [String], expired: [String], none: [String] = ["v1 network"]) {
      self.policy = policy
      values = [.fresh: fresh, .expired: expired, .none: none]
    }
  }

  static let table: [Row] = {
    let new = "v2 network"
    let fresh = "v1 cache"
    let old = "v1 expiredCache"
    return [
      Row(.networkOnlyNoCache, fresh: [new], expired: [new]),
      Row(.networkOnlyUpdateCache, fresh: [new], expired: [new]),
      Row(.reloadIgnoringLocalCacheData, fresh: [new], expired: [new]),
      Row(.cacheOnly, fresh: [fresh], expired: [old], none: ["miss"]),
      Row(.cacheFirstNetworkIfNotFoundOrExpired, fresh: [fresh], expired: [old, new]),
      Row(.cacheFirstNetworkAlways, fresh: [fresh, new], expired: [old, new]),
      Row(.cacheFirstNetworkRefresh, fresh: [fresh], expired: [old]),
      Row(.networkFirstCacheIfFailed, fresh: [new], expired: [new]),
    ]
  }()

  private func values(by call: Call, _ policy: CachePolicy, _ rig: PolicyRig) async throws -> [String] {
    let typed = TypedRequest<String>(.get("a"))
    do {
      var replies: [TypedResponse<String>] = []
      switch call {
      case .request: return [try await rig.send(.get("a"), policy)]
      case .load: replies = [try await rig.api.load(typed, cachePolicy: policy).value]
      case .updates:
        for try await reply in rig.api.updates(typed, cachePolicy: policy) { replies.append(reply) }
      }
      #expect(replies.firstIndex(where: \.isFinal) == replies.count - 1)
      return replies.map { "\($0.body) \($0.response.source)" }
    } catch let error as NetworkError where error.kind == .cacheMiss {
      return ["miss"]
    }
  }

  @Test(arguments: table, Entry.allCases) func everyCell(row: Row, entry: Entry) async throws {
    let wanted = try #require(row.values[entry])
    let seeds = entry == .none ? 0 : 1
    let isSilent = row.policy == .cacheFirstNetworkRefresh && entry != .none
    let asks = isSilent || wanted.contains { $0.hasSuffix("network") }
    for control in ["no-store", "max-age=600"] {
      for call in Call.allCases {
        let rig = try PolicyRig(headers: ["Cache-Control": control, "ETag": "\"e\""])
        if entry != .none { try await rig.send() }
        rig.clock.advance(by: entry == .expired ? 60 : 59)
        let before = try await rig.cached()
        let got = try await values(by: call, row.policy, rig)
        #expect(got == (call == .updates ? wanted : Array(wanted.suffix(1))), "\(call) \(control)")

        let after = asks && row.policy != .networkOnlyNoCache ? "v\(seeds + 1) cache" : before
        // Nothing signals the end of a silent refresh.
        for _ in 0..<3000 where isSilent {
          if try await rig.cached() == after { break }
          try await Task.sleep(for: .milliseconds(10))
        }
        try await rig.expect(after)
        #expect(rig.server.requests.count == seeds + (asks ? 1 : 0))
        #expect(rig.server.requests.allSatisfy { $0.headers["If-None-Match"] == nil })
      }
    }
  }

  @Test(arguments: Call.allCases, [Entry.fresh, .expired])
  func theCacheStandsInForAnOutage(call: Call, entry: Entry) async throws {
    let rig = try PolicyRig()
    try await rig.send()
    rig.clock.advance(by: entry == .expired ? 60 : 0)
    for outage in [LoopbackServer.Reply.status(503), .reset] {
      rig.reply(with: outage)
      let got = try await values(by: call, .networkFirstCacheIfFailed, rig)
      #expect(got == [entry == .expired ? "v1 expiredCache" : "v1 cache"])
    }
    rig.reply(with: .text("gone", status: 404))
    try await rig.expect("gone network", .get("a"), .networkFirstCacheIfFailed)
    rig.reply(with: .text("down", status: 503))
    try await rig.expect("down network", .get("other"), .networkFirstCacheIfFailed)
  }

  @Test func onlyA2xxToAReadIsGivenBack() async throws {
    let rig = try PolicyRig()
    try await rig.expect("v1 network", .post("a"))
    try await rig.expect("v2 network", .post("a"))
    try await rig.send(.head("a"))
    try await rig.expect(" cache", .head("a"))
    try await rig.expect("miss")
    rig.reply(with: .status(404, headers: ["Cache-Control": "max-age=600"]))
    try await rig.send()
    try await rig.expect("miss")
  }

  @Test func aRequestsExpirationWinsOverTheCaches() async throws {
    let rig = try PolicyRig()
    let expirations: [CacheExpiration] = [
      .seconds(.nan), .seconds(-1), .seconds(10), .date(rig.clock.now + 100), .seconds(.infinity), .never,
    ]
    for (index, expiration) in expirations.enumerated() {
      try await rig.send(PolicyRig.request(.get("\(index)"), expiration: expiration))
    }
    for (step, expired) in [(0.0, 2), (11, 3), (88, 3), (2, 4), (1e9, 4)] {
      rig.clock.advance(by: step)
      for index in expirations.indices {
        try await rig.expect("v\(index + 1) \(index < expired ? "expiredCache" : "cache")", .get("\(index)"))
      }
    }
    try await rig.expect("v3 cache", PolicyRig.request(.get("2"), expiration: .never))
    try await rig.expect("v6 expiredCache", PolicyRig.request(.get("5"), expiration: .seconds(1)))
  }

  @Test func theLatestReplyWinsWhicheverPolicyStoredIt() async throws {
    let rig = try PolicyRig(headers: ["Cache-Control": "no-cache", "ETag": "\"e\""])
    try await rig.send()
    try await rig.send(.get("a"), .useProtocolCachePolicy)
    try await rig.expect("v2 cache")
  }

  @Test func updatesIsColdAndLeavingItCancels() async throws {
    let rig = try PolicyRig()
    try await rig.send()
    rig.reply(with: .stall)
    let updates = rig.api.updates(TypedRequest<String>(.get("a")), cachePolicy: .cacheFirstNetworkAlways)
    #expect(rig.server.requests.count == 1)
    for try await _ in updates {
      _ = try await rig.server.waitForRequests(2)
      break
    }
    try await rig.server.waitForClientCloses(1)
  }
}
