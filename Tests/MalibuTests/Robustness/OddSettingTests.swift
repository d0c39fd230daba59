import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A setting that makes no sense may fail its request, but must neither trap nor hang.
@Suite struct OddSettingTests {
  private static let times: [TimeInterval] = [
    .nan, .infinity, -.infinity, -1, 0, 1e300, .leastNonzeroMagnitude,
  ]
  private static let counts = [Int.min, -1, 0, Int.max]

  private let server: LoopbackServer

  init() throws {
    server = try LoopbackServer { _ in
      .text(
        "hi",
        headers: [
          "Cache-Control": "max-age=9", "Set-Cookie": "a=1; Max-Age=9",
          "Last-Modified": "Sunday, 06-Nov-94 08:49:37 GMT",
        ])
    }
  }

  @Test(arguments: times) func timeouts(seconds: TimeInterval) async throws {
    var settings = SessionConfiguration.ephemeral
    settings.timeout = seconds
    let api = Networking<Request>(sessionConfiguration: settings)
    let expected: [NetworkError.Kind?] =
      seconds > 1 ? [nil] : seconds > 0 ? [nil, .timedOut] : [.invalidRequest]
    #expect(expected.contains(try await kind(of: api.request(.get(server.url)))))
  }

  @Test(arguments: times) func waits(seconds: TimeInterval) async throws {
    var policy = RetryPolicy(count: 2, backoff: Backoff(initial: seconds, maximum: 0.001))
    policy.maxRetryAfter = seconds
    policy.deadline = seconds
    let mocks = MockProvider<Request> { _ in .cycle([Mock(statusCode: 503), Mock(delay: seconds)]) }
    var request = Request.get("a")
    request.retryPolicy = policy
    request.timeout = 0.01
    let api = client(for: server.url, mocks: mocks)
    #expect([nil, .timedOut].contains(try await kind(of: api.request(request))))
    api.offlineStore.startAutomaticReplay(backoff: Backoff(initial: seconds, maximum: seconds))
    api.offlineStore.stopAutomaticReplay()
  }

  @Test(arguments: times) func dates(seconds: TimeInterval) async throws {
    let date = Date(timeIntervalSince1970: seconds)
    let folder = try TemporaryFolder()
    var settings = SessionConfiguration.background
    settings.baseUrl = server.url
    settings.directory = folder.url
    settings.clock = ManualClock(now: date)
    let api = Networking<Request>(sessionConfiguration: settings)
    let token = Token(accessToken: "t", expiresAt: date)
    api.authenticator = TokenAuthenticator(token: token) { $0 }
    try? FileTokenStore(file: folder.file("token")).save(token)
    try? api.cookies.add(Cookie(name: "b", value: "2", domain: "127.0.0.1", expires: date))
    for policy in [
      CachePolicy.useProtocolCachePolicy, .useProtocolCachePolicy, .cacheFirstNetworkIfNotFoundOrExpired,
    ] {
      var request = Request.get("a", cachePolicy: policy)
      request.cacheExpiration = .seconds(seconds)
      #expect(try await kind(of: api.request(request)) == nil)
      _ = try api.cache.size()
    }
    try api.cache.removeExpired()
    #expect(try await kind(of: api.request(.post("a", storePolicy: .durable))) == nil)
    #expect(try await kind(of: api.download(.get("a"), to: folder.file("a"))) == nil)
  }

  @Test(arguments: counts) func sizes(count: Int) async throws {
    let folder = try TemporaryFolder()
    let cache = HybridCache(MemoryCache(maxSize: count), try DiskCache(directory: folder.url, maxSize: count))
    let api = client(for: server.url, mode: .limited(count), in: folder) {
      $0.maxConnectionsPerHost = count
      $0.cache = cache
      $0.retryPolicy = RetryPolicy(count: count)
      $0.offline.maxAttempts = count
      $0.offline.limits.maxEntries = count
      $0.offline.limits.maxSize = Int64(count)
    }
    #expect(try await kind(of: api.request(.get("a"))) == nil)
    #expect(
      try await kind(of: api.request(.post("a", storePolicy: .durable))) == (count > 0 ? nil : .storage))
    #expect(try api.offlineStore.failed(limit: count).isEmpty && api.cache.size() >= 0)
    let strict = client(for: server.url) {
      $0.maxResponseSize = count
      $0.maxDownloadSize = Int64(count)
      $0.maxConnectionsPerHost = count
    }
    #expect(try await kind(of: strict.request(.get("a"))) == (count > 0 ? nil : .responseTooLarge))
    #expect(
      try await kind(of: strict.download(.get("a"), to: folder.url))
        == (count > 0 ? nil : .responseTooLarge))
    let chunks = ByteStream(Data([1]))
    if count != 0 {
      #expect(
        try await kind(of: api.request(.upload(stream: chunks, length: Int64(count), to: "a")))
          == .invalidRequest)
    }
    #expect(
      try await client(for: server.url, mocks: MockProvider { _ in Mock(statusCode: count) }).request(
        .get("a")
      ).value.httpUrlResponse.statusCode == count)
  }
}
