import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RetryBudgetTests {
  let clock = ManualClock()
  let server: LoopbackServer

  init() throws { server = try LoopbackServer { .status($0.path == "/ok" ? 200 : 503) } }

  private func budgeted(_ budget: RetryBudget) -> Networking<Request> {
    client(for: server.url) {
      $0.retryPolicy = RetryPolicy(count: 100, backoff: Backoff(initial: 0, maximum: 0))
      $0.retryBudget = budget
      $0.clock = clock
    }
  }

  private func retries(_ api: Networking<Request>, to path: String = "busy") async throws -> Int {
    try await api.request(.get(path)).value.metrics.attempts - 1
  }

  @Test func callsEarnRetriesAboveTheMinimumForTenSeconds() async throws {
    let api = budgeted(RetryBudget(ratio: 0.25, minimum: 2))
    #expect(try await [retries(api), retries(api)] == [2, 0])
    clock.advance(by: 5)
    for _ in 0..<9 { _ = try await api.request(.get("ok")).value }
    #expect(try await retries(api) == 3)
    clock.advance(by: 10)
    #expect(try await retries(api) == 2)
  }

  @Test func aFailingOriginDoesNotUseAnothersBudget() async throws {
    let other = try LoopbackServer { _ in .status(503) }
    let api = budgeted(RetryBudget(ratio: 0, minimum: 3))
    #expect(try await [retries(api), retries(api), retries(api, to: other.url.absoluteString)] == [3, 0, 3])
  }

  @Test func aCrowdStaysWithinIt() async throws {
    let api = budgeted(RetryBudget(ratio: 0.2))
    _ = try await when((0..<200).map { _ in api.request(.get("busy")) }).value
    #expect((240...250).contains(server.requests.count))
  }

  @Test(arguments: [(-1.0, 1), (Double.nan, 1), (1.0, -1)]) func oddNumbersAreAnError(
    ratio: Double, minimum: Int
  )
    async throws
  {
    let api = budgeted(RetryBudget(ratio: ratio, minimum: minimum))
    #expect(try await kind(of: api.request(.get("ok"))) == .invalidRequest)
  }
}
