import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct CancellationStressTests {
  enum Rival: CaseIterable {
    case start, finish, retry, redirect, release, cancelAll, download
  }

  /// The server's thread cancels as it answers, so that the two meet at the client in either order.
  @Test(arguments: Rival.allCases) func everyPromiseSettlesExactlyOnce(rival: Rival) async throws {
    let count = 200
    let cancellers = Locked<[String: @Sendable () -> Void]>([:])
    let server = try LoopbackServer { request in
      let number = request.query ?? ""
      if let cancel = cancellers.withLock({ $0.removeValue(forKey: number) }) {
        DispatchQueue.global().asyncAfter(
          deadline: .now() + .microseconds((Int(number) ?? 0) % 20 * 50), execute: cancel)
        if rival == .retry { return .status(503) }
      }
      return rival == .redirect && request.path == "/a"
        ? .status(307, headers: ["Location": "/b?\(number)"]) : .text(number)
    }
    let folder = try TemporaryFolder()
    @Sendable func makeClient() -> Networking<Request> {
      client(for: server.url, mode: .limited(4)) {
        $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0.0005, maximum: 1))
      }
    }
    let shared = makeClient()
    let heard = Locked([Int](repeating: 0, count: 2 * count))
    _ = try await when(Array(0..<count), limit: 8) { number -> Promise<Void> in
      let api = rival == .release ? makeClient() : shared
      let request = Request.get("a?\(number)")
      let body: Promise<Data> =
        rival == .download
        ? api.download(request, to: folder.file("\(number)")).then { try Data(contentsOf: $0.body) }
        : api.request(request).validate().toData()
      let cancel: @Sendable () -> Void = { rival == .cancelAll ? shared.cancelAllRequests() : body.cancel() }
      if rival == .start {
        DispatchQueue.global().async(execute: cancel)
      } else {
        cancellers.withLock { $0["\(number)"] = cancel }
      }
      let settled = Promise<Void>()
      body.done { data in
        heard.withLock { $0[number] += data == Data("\(number)".utf8) ? 1 : 100 }
      }.fail(policy: .allErrors) { error in
        // The server may answer before it has been given its canceller, and then nothing is cancelled.
        heard.withLock {
          $0[number] +=
            error is CancellationError || (error as? NetworkError)?.response?.statusCode == 503 ? 1 : 100
        }
      }.always { _ in
        heard.withLock { $0[count + number] += 1 }
        settled.resolve()
      }
      return settled
    }.timeout(120).value
    // A slot that a cancelled request had kept would leave the client stuck.
    #expect(
      try await when(settled: (0..<8).map { _ in shared.request(.get("c")) }).timeout(60).value.count == 8)
    #expect(heard.value.allSatisfy { $0 == 1 })
  }
}
