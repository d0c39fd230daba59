import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct HTTPCacheFreshnessTests {
  private static let date = "Date: \(HTTPCacheRig.noon)"
  private static let later = "Expires: Tue, 01 Jan 2030 12:01:00 GMT"
  private static let modified = "Last-Modified: Tue, 01 Jan 2030 11:50:00 GMT"

  private func isReused(_ reply: String, status: Int = 200, after: Double = 10, asking: String = "")
    async throws -> Bool
  {
    let rig = try HTTPCacheRig(.cacheCase(reply, status: status))
    try await rig.send()
    rig.clock.advance(by: after)
    try await rig.send(asking)
    return rig.server.requests.count == 1
  }

  @Test(arguments: [
    "max-age=11", "MaX-AgE=60", "max-age=\"60\"", "max-age=0060", "max-age=99999999999999999999999",
    "max-age=60, max-age=1", "x=\"max-age=1, no-store\", max-age=60", "s-maxage=1, max-age=60",
    "private, max-age=60", "max-age=60, must-revalidate", "max-age=60, no-store, must-understand",
    "max-age=60, no-cache=\"X-A\"", "max-age=60|Expires: 0", "max-age=60|Pragma: no-cache",
    "max-age=60|Age: 49", "max-age=60|Age: -70", "max-age=60|Age: 70.0", "max-age=60|Age: 0, 70",
    "max-age=60|Date: soon", "x|\(later)", "x|\(date)|\(later)", "x|\(modified)",
    "x|Expires: Tuesday, 01-Jan-30 12:01:00 GMT", "x|Expires: Tue Jan  1 12:01:00 2030",
    "x|Expires: Tue, 01 Jan 30 12:01:00 GMT", "x|Expires: TUE, 01 JAN 2030 12:01:00 gmt",
    "x|Expires: Sun, 21 Nov 2286 04:46:39 GMT",
  ])
  func freshAfterTenSeconds(control: String) async throws {
    #expect(try await isReused("Cache-Control: " + control))
  }

  @Test(arguments: [
    "x", "max-age=10", "max-age=0", "max-age=-60", "max-age='60'", "max-age=60a", "max-age", "s-maxage=60",
    "max-age=1|Cache-Control: max-age=60", "x=\"max-age=60\"", "max-age=60, No-StOrE", "max-age=60, no-cache",
    "max-age=60|Age: 50", "max-age=60|Age: 70, 0", "max-age=60|Age: 70|Age: 0",
    "max-age=60|Age: 99999999999999999999999", "max-age=60|Date: Tue, 01 Jan 2030 11:59:00 GMT",
    "max-age=0|\(later)", "x|Expires: 0|\(modified)", "x|\(later)|Age: 55", "x|\(later)|Expires: 0",
    "x|\(later)|Date: Tue, 01 Jan 2030 12:02:00 GMT", "x|Expires: Tue, 01 Jan 2030 12:01:00 UTC",
    "x|Last-Modified: Tue, 01 Jan 2030 11:59:00 GMT",
    "max-age=60|Vary: *", "max-age=60|Vary: X-A, *", "max-age=60|Vary: X-A|Vary: *",
  ])
  func notReusedAfterTenSeconds(control: String) async throws {
    #expect(try await !isReused("Cache-Control: " + control))
  }

  @Test(arguments: [200, 203, 204, 299, 302, 400, 401, 403, 404, 410, 412, 428, 429, 431, 500, 501, 511, 599])
  func statuses(status: Int) async throws {
    let isStorable = ![401, 412, 428, 429, 431, 511].contains(status)
    let found = [
      try await isReused("Cache-Control: max-age=60", status: status),
      try await isReused("Cache-Control: public|" + Self.modified, status: status),
      try await isReused(Self.modified, status: status),
      try await isReused("Cache-Control: max-age=60, no-store, must-understand", status: status),
    ]
    let isHeuristic = [200, 203, 204, 404, 410, 501].contains(status)
    let isKnown = status % 100 != 99
    #expect(found == [isStorable, isStorable, isHeuristic, isStorable && isKnown])
  }

  @Test(
    arguments: [
      ("max-age=60", "no-cache", false), ("max-age=60", "no-store", false),
      ("max-age=60", "max-age=0", false),
      ("max-age=60", "max-age=9", false), ("max-age=60", "max-age=10", true),
      ("max-age=60", "min-fresh=51", false), ("max-age=60", "min-fresh=50", true),
      ("max-age=60", "x|Pragma: no-cache", true), ("max-age=5", "max-stale", true),
      ("max-age=5", "max-stale=5", true), ("max-age=5", "max-stale=4", false),
      ("max-age=5, must-revalidate", "max-stale", false), ("max-age=60, immutable", "max-age=0", true),
      ("max-age=60, immutable", "no-cache", false), ("max-age=5, immutable", "max-age=0", false),
    ] as [(String, String, Bool)])
  func requestDirectives(reply: String, request: String, isHit: Bool) async throws {
    #expect(try await isReused("Cache-Control: " + reply, asking: "Cache-Control: " + request) == isHit)
  }

  @Test func onlyIfCachedNeverAsksTheServer() async throws {
    let rig = try HTTPCacheRig(.cacheCase("Cache-Control: max-age=5"))
    let only = "Cache-Control: only-if-cached"
    var statuses = [try await rig.send(only).statusCode]
    try await rig.send()
    statuses.append(try await rig.send(only).statusCode)
    rig.clock.advance(by: 10)
    statuses.append(try await rig.send(only).statusCode)
    #expect(statuses == [504, 200, 504])
    #expect(rig.server.requests.count == 1)
  }

  @Test func aHitStatesItsAgeAndLacksUnstoredFields() async throws {
    let fields = "Age: 5|Connection: X-B|X-A: 1|X-B: 1|X-C: 1|Keep-Alive: timeout=5"
    let rig = try HTTPCacheRig(.cacheCase("Cache-Control: max-age=60, no-cache=\"x-a\"|" + fields))
    try await rig.send()
    rig.clock.advance(by: 10)
    let hit = try await rig.send()
    #expect(
      ["Age", "X-A", "X-B", "X-C", "Keep-Alive"].map { hit.headers[$0] } == ["15", nil, nil, "1", nil])
  }

  @Test(
    arguments: [
      ("X-A", "X-A: 1", "X-A: 1|X-B: 2", true), ("x-a", "X-A: 1", "X-A: 2", false),
      ("X-A", "", "X-A: 1", false),
      ("X-A", "X-A: 1", "", false), ("X-A", "X-A: 1,2", "X-A: 1 ,  2", true),
      ("X-A, X-B", "X-A: 1|X-B: 2", "X-A: 2|X-B: 1", false), ("Accept-Encoding", "", "", true),
      ("Accept-Language", "Accept-Language: en, de", "Accept-Language: EN,De", true),
      ("accept-language", "Accept-Language: en-GB,de;q=0.5", "Accept-Language: EN-gb ,\tde ; Q=0.5", true),
      ("Accept-Language", "Accept-Language: en, de", "Accept-Language: de, en", false),
    ] as [(String, String, String, Bool)])
  func variants(vary: String, first: String, second: String, isSame: Bool) async throws {
    let rig = try HTTPCacheRig { .cacheCase("Cache-Control: max-age=60|Vary: " + vary, "\($1)") }
    var bodies = ""
    for lines in [first, second, first, second] { bodies += try await rig.send(lines).cacheCaseBody }
    #expect(bodies == (isSame ? "1111" : "1212"))
  }
}
