import Foundation
import Malibu
import MalibuTesting
import Testing

@Suite struct ProgressTests {
  final class Log: Sendable {
    let counts = Locked<[TransferProgress]>([])
    var last: [Int64?] { [counts.value.last?.completed, counts.value.last?.total] }
    var isRising: Bool {
      zip(counts.value, counts.value.dropFirst()).allSatisfy { $0.completed < $1.completed }
    }
    @Sendable func add(_ count: TransferProgress) { counts.withLock { $0.append(count) } }
  }

  @Test(arguments: [StorePolicy.unspecified, .offline, .durable])
  func bothDirectionsRiseToTheirTotalsFromAnyLink(policy: StorePolicy) async throws {
    let server = try LoopbackServer { _ in .generated(count: 5 << 20) }
    let api = client(for: server.url)
    let up = Log()
    let down = Log()
    api.suspend()
    let chain = api.request(.upload(data: Data(count: 3 << 20), to: "a", storePolicy: policy))
      .onProgress(up.add).validate().toData().onProgress(of: .download, down.add)
    api.resume()
    _ = try await chain.value
    #expect(up.last == [3 << 20, 3 << 20] && up.isRising)
    #expect(down.last == [5 << 20, 5 << 20] && down.isRising)
  }

  @Test func anUnknownTotalStaysUnknownAndCountsComeBeforeTheEnd() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in
      [
        .head(headers: ["Transfer-Encoding": "chunked"]), .chunk("abc"), .wait(for: gate), .chunk("de"),
        .lastChunk,
      ]
    }
    let log = Log()
    let promise = client(for: server.url).request(.get("a")).onProgress(log.add).onProgress { _ in gate.open()
    }
    let bridged = promise.progress()
    _ = try await promise.value
    #expect(log.counts.value.map(\.completed) == [3, 5] && log.counts.value.allSatisfy { $0.total == nil })
    #expect(bridged.completedUnitCount == 5 && bridged.isFinished)
  }

  @Test func aMockReportsToo() async throws {
    let api = client(
      for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in Mock(data: Data(count: 7)) })
    let up = Log()
    let down = Log()
    api.suspend()
    let promise = api.request(.post("a", parameters: ["a": 1])).onProgress(of: .upload, up.add).onProgress(
      down.add)
    api.resume()
    _ = try await promise.value
    #expect(up.last == [7, 7] && down.last == [7, 7])
  }

  @Test func countsThatComeWhileAnObserverIsBusyBecomeOneAndNoneFollowsTheClose() async throws {
    let reporter = ProgressReporter(mainDirection: .download)
    let log = Log()
    let started = Promise<Void>()
    let release = Promise<Void>()
    reporter.observe(nil) { count in
      log.add(count)
      started.resolve()
      await withCheckedContinuation { waiter in release.done { waiter.resume() } }
    }
    reporter.report(TransferProgress(.download, completed: 1, total: 500))
    try await started.value
    for count in 2...1000 {
      reporter.report(TransferProgress(.download, completed: Int64(count), total: 500))
    }
    release.resolve()
    await reporter.flush()
    reporter.close()
    reporter.report(TransferProgress(.download, completed: 2000, total: nil))
    await reporter.flush()
    #expect(log.counts.value.map(\.completed) == [1, 500])
  }

  @Test func cancellingFoundationsProgressCancelsTheRequest() async throws {
    let server = try LoopbackServer { _ in .stall }
    let promise = client(for: server.url).request(.get("a"))
    _ = try await server.waitForRequests(1)
    promise.progress().cancel()
    await #expect(throws: CancellationError.self) { try await promise.value }
  }
}
