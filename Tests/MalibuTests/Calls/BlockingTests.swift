import Foundation
import Malibu
import MalibuTesting
import Testing

/// User code that blocks holds up its own call, and no other.
@Suite(.timeLimit(.minutes(3))) struct BlockingTests {
  /// Blocks the first thread that passes, until it is released.
  final class Trap: Sendable {
    let entered = Promise<Void>()
    let released = Promise<Void>()
    private let isArmed = Locked(true)

    func pass() {
      guard
        isArmed.withLock({ isArmed in
          defer { isArmed = false }
          return isArmed
        })
      else { return }
      entered.resolve()
      try? released.wait()
    }
  }

  struct BlockingCache: Cache {
    let trap: Trap
    let defaultExpiration = CacheExpiration.never

    func entries(for key: CacheKey) -> [CacheEntry] {
      trap.pass()
      return []
    }
    func store(_ entry: CacheEntry, for key: CacheKey) {}
    func remove(_ selection: CacheSelection) {}
    func size() -> Int { 0 }
  }

  @Test(arguments: ["cache", "log", "beforeEach"]) func aBlockedHookDelaysNoOtherRequest(hook: String)
    async throws
  {
    let server = try LoopbackServer { _ in .status(200) }
    let trap = Trap()
    let api = client(for: server.url) { if hook == "cache" { $0.cache = BlockingCache(trap: trap) } }
    api.logger = NetworkLogger(level: hook == "log" ? .info : .none)
    api.logger.output = LogOutput { _ in trap.pass() }
    if hook == "beforeEach" {
      api.beforeEach = { request in
        trap.pass()
        return request
      }
    }
    let blocked = api.request(.get("blocked"))
    try await trap.entered.value
    #expect(try await api.request(.get("free")).value.statusCode == 200)
    trap.released.resolve()
    _ = try await blocked.value
    #expect(server.requests.map(\.path) == ["/free", "/blocked"])
  }

  @Test func hundredsOfHandlersCanEachWaitForARequest() async throws {
    let server = try LoopbackServer { _ in .text("1") }
    let api = client(for: server.url)
    api.beforeEach = { $0 }
    let all = (0..<300).map { _ in
      Promise(value: ()).then { _ -> String in try api.request(.get("a")).toString().timeout(120).wait() }
    }
    #expect(try await when(all).value == Array(repeating: "1", count: 300))
  }
}
