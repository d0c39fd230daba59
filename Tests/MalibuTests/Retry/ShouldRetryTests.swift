import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct ShouldRetryTests {
  private let eager = RetryPolicy(count: 2, backoff: Backoff(initial: 0, maximum: 0))

  @Test(arguments: [(200, true, 3), (200, nil, 1), (503, false, 1), (503, nil, 3)] as [(Int, Bool?, Int)])
  func itsAnswerWinsOverThePolicy(status: Int, answer: Bool?, tries: Int) async throws {
    let server = try LoopbackServer { _ in .status(status) }
    let api = client(for: server.url) {
      $0.retryPolicy = eager
      $0.shouldRetry = { _, _ in answer }
    }
    #expect(try await api.request(.get("a")).value.statusCode == status)
    #expect(server.requests.count == tries)
  }

  @Test(arguments: CallKind.allCases) func itSeesTheBody(kind: CallKind) async throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let server = try LoopbackServer { $0.number == 1 ? .text("later", status: 400) : CallKind.reply(to: $0) }
    let api = kind.client(for: server.url, in: folder) {
      $0.retryPolicy = eager
      $0.shouldRetry = { _, result in (try? result.get().data) == Data("later".utf8) ? true : nil }
    }
    try await kind.perform(.get("a"), on: api, in: folder)
    #expect(server.requests.count == 2)
  }

  @Test(arguments: [(true, 4), (nil, 1)] as [(Bool?, Int)])
  func withNoPolicyOnlyItsOwnRetriesHappen(answer: Bool?, tries: Int) async throws {
    let dead = try LoopbackServer.ReservedPort()
    let clock = ManualClock()
    let log = EventLog()
    let api = client(for: dead.url) {
      $0.clock = clock
      $0.observers = [log]
      $0.shouldRetry = { _, result in (try? result.get()) == nil ? answer : false }
    }
    let promise = api.request(.get("a"))
    for _ in 1..<tries { clock.advance(by: try await clock.waitForSleep() + 1) }
    #expect(try await kind(of: promise) == .unreachable)
    #expect(await log.calls().first?.count { $0.kind == .attemptStarted } == tries)
  }

  @Test func itRunsWithTheCallersTaskLocals() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let seen = Locked<String?>(nil)
    let api = client(for: server.url) {
      $0.shouldRetry = { request, _ in
        seen.withLock { $0 = "\(Trace.id ?? "") \(request.url.path)" }
        return nil
      }
    }
    _ = try await Trace.$id.withValue("7") { try await api.request(.get("a")).value }
    #expect(seen.value == "7 /a")
  }
}
