import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RetryPolicyTests {
  private let eager = RetryPolicy(count: 3, backoff: Backoff(initial: 0, maximum: 0))

  @Test(arguments: [(408, 4), (429, 4), (500, 4), (502, 4), (503, 4), (504, 4), (404, 1), (501, 1)])
  func givesTheLastReply(status: Int, tries: Int) async throws {
    let server = try LoopbackServer { _ in .status(status) }
    let response = try await client(for: server.url) { $0.retryPolicy = eager }.request(.get("a")).value
    let seen = [response.statusCode, response.metrics.attempts, server.requests.count]
    #expect(seen == [status, tries, tries])
  }

  @Test(arguments: [(false, false, 1), (true, false, 4), (false, true, 4)])
  func aPostNeedsAKeyOrLeave(hasKey: Bool, optsIn: Bool, tries: Int) async throws {
    let server = try LoopbackServer { _ in .status(503) }
    var request = Request.post("a", headers: hasKey ? ["Idempotency-Key": "k"] : [:])
    request.retryPolicy = RetryPolicy(count: 3, backoff: eager.backoff, retriesNonIdempotent: optsIn)
    _ = try await client(for: server.url).request(request).value
    #expect(server.requests.count == tries)
  }

  @Test(arguments: [
    (503, "Retry-After", "40"), (503, "Retry-After", "40.0"),
    (503, "Retry-After", "Fri, 15 Jan 2027 08:00:40 GMT"),
    (503, "Retry-After", "1800000040"), (429, "Retry-After", "1800000040000"), (429, "RateLimit-Reset", "40"),
    (429, "X-RateLimit-Reset", "1800000040"), (429, "X-RateLimit-Reset", "40"),
  ])
  func waitsAsLongAsAsked(status: Int, name: String, value: String) async throws {
    let busy = LoopbackServer.Reply.status(
      status, headers: [name: value, "Date": "Fri, 15 Jan 2027 08:00:00 GMT"])
    let server = try LoopbackServer(replies: [busy, .status(200)])
    let clock = ManualClock()
    let promise = client(for: server.url) {
      $0.retryPolicy = eager
      $0.clock = clock
    }.request(.get("a"))
    #expect(try await clock.waitForSleep() == 40)
    clock.advance(by: 40)
    #expect(try await promise.value.statusCode == 200)
  }

  @Test func aResetCountsOnlyInA429WithNoRetryAfter() {
    func wait(_ headers: Headers, _ status: Int) -> TimeInterval? {
      headers.retryAfter(status: status, now: Date())
    }
    #expect(wait(["RateLimit-Reset": "9"], 503) == nil)
    #expect(wait(["RateLimit-Reset": "9", "Retry-After": "0.5"], 429) == 0.5)
    #expect(wait(["RateLimit-Reset": "9", "Retry-After": "soon"], 429) == 9)
    #expect(wait(["X-RateLimit-Reset": "1000000000"], 429) == 0)
    for odd in ["", ".", "-1", "1.2.3", "nan", "0x10"] { #expect(wait(["Retry-After": odd], 503) == nil) }
  }

  @Test(arguments: [(true, true, 201), (true, false, 409), (false, true, 409)])
  func aConflictWithItsOwnEarlierAttemptIsRetried(hasKey: Bool, firstIsLost: Bool, status: Int) async throws {
    let server = try LoopbackServer(replies: (firstIsLost ? [.close] : []) + [.status(409), .status(201)])
    let request = Request.put("a", headers: hasKey ? ["Idempotency-Key": "k"] : [:])
    let api = client(for: server.url) { $0.retryPolicy = eager }
    #expect(try await api.request(request).value.statusCode == status)
  }

  @Test func backsOffUntilCancelled() async throws {
    let server = try LoopbackServer { _ in .status(503) }
    let clock = ManualClock()
    let policy = RetryPolicy(count: .max, backoff: Backoff(initial: 2, maximum: 8))
    let api = client(for: server.url, mode: .sync) {
      $0.retryPolicy = policy
      $0.clock = clock
    }
    let promise = api.request(.get("a"))
    for longest in [2.0, 4, 8, 8] {
      #expect((longest / 2...longest).contains(try await clock.waitForSleep()))
      clock.advance(by: longest)
    }
    try await clock.waitForSleep()
    promise.cancel()
    #expect(try await api.request(.post("next")).timeout(60).value.statusCode == 503)
  }

  @Test func theDeadlineEndsAnAttempt() async throws {
    let server = try LoopbackServer { _ in .stall }
    let clock = ManualClock()
    let api = client(for: server.url) {
      $0.retryPolicy = RetryPolicy(count: 3, deadline: 5)
      $0.clock = clock
    }
    let promise = api.request(.get("a"))
    clock.advance(by: try await clock.waitForSleep())
    #expect(try await failure(of: promise).kind == .timedOut)
  }

  @Test(arguments: [-1, Double.nan, .infinity, -.infinity]) func oddNumbersStillRetry(odd: Double)
    async throws
  {
    let server = try LoopbackServer(replies: [.status(503), .status(200)])
    var policy = RetryPolicy(count: .max, backoff: Backoff(initial: odd, maximum: 0), deadline: .infinity)
    policy.maxRetryAfter = odd
    #expect(try await client(for: server.url) { $0.retryPolicy = policy }.request(.get("a")).value.isSuccess)
  }

  @Test func aRequestThatWasOnceSentIsNotStored() async throws {
    let port = try LoopbackServer.ReservedPort()
    let clock = ManualClock()
    let server = try LoopbackServer(port: port.port) { _ in .status(503, headers: ["Connection": "close"]) }
    let api = client(for: port.url) {
      $0.retryPolicy = RetryPolicy(count: 1)
      $0.clock = clock
    }
    let promise = api.request(.post("a", storePolicy: .offline))
    try await clock.waitForSleep()
    server.stop()
    clock.advance(by: 1)
    let error = try await failure(of: promise)
    #expect(error.wasSent && !error.isStored)
  }

  @Test func aOneShotBodyIsNotSentTwice() async throws {
    let server = try LoopbackServer { _ in .status(503) }
    var request = Request.put("a")
    request.body = .stream(
      AsyncStream<Data> {
        $0.yield(Data([1]))
        $0.finish()
      })
    let error = try await failure(of: client(for: server.url) { $0.retryPolicy = eager }.request(request))
    #expect(error.kind == .invalidRequest && error.wasSent && server.requests.count == 1)
  }

  @Test func aCutDownloadResumes() async throws {
    let server = try LoopbackServer(replies: [
      [.raw("HTTP/1.1 200 OK\r\nETag: \"1\"\r\nContent-Length: 4\r\n\r\n01"), .close],
      .text("23", status: 206, headers: ["ETag": "\"1\"", "Content-Range": "bytes 2-3/4"]),
    ])
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let api = client(for: server.url) { $0.retryPolicy = eager }
    let file = try await api.download(.get("a"), to: folder.file("a")).value.body
    #expect(try Data(contentsOf: file) == Data("0123".utf8))
  }

  @Test func aValidatorsRefusalIsRetried() async throws {
    struct Refusing: Validating {
      func validate(_ response: Response) throws { throw NetworkError(kind: .decoding) }
    }
    let server = try LoopbackServer { _ in .text("a") }
    let api = client(for: server.url) { $0.retryPolicy = eager }
    var request = Request.get("a")
    request.validators = [Refusing()]
    _ = try await (failure(of: api.request(request)), failure(of: api.download(request)))
    #expect(server.requests.count == 8)
  }
}
