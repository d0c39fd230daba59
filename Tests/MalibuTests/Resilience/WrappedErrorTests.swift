import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// What becomes of a request must not depend on user code's passing an error on as it is.
@Suite struct WrappedErrorTests {
  struct AppError: Error { let cause: any Error }

  /// Where the error is replaced, and by what.
  enum Wrapper: CaseIterable, Interceptor {
    case interceptor, networkInterceptor, both, anotherNetworkError

    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      do {
        return try await next.send(request)
      } catch {
        guard self == .anotherNetworkError else { throw AppError(cause: error) }
        throw NetworkError(kind: .connectionLost, underlyingError: error)
      }
    }

    func install(in settings: inout SessionConfiguration) {
      if self != .networkInterceptor { settings.interceptors = [self] }
      if self == .networkInterceptor || self == .both { settings.networkInterceptors = [self] }
    }
  }

  private let write = Request.post("a", storePolicy: .offline)

  @Test(arguments: Wrapper.allCases) func aDeadlineInARefreshStoresTheWrite(wrapper: Wrapper) async throws {
    let server = try LoopbackServer { _ in .status(401) }
    let clock = ManualClock()
    let api = client(for: server.url) {
      wrapper.install(in: &$0)
      $0.clock = clock
      $0.deadline = 5
    }
    let refreshing = Promise<Void>()
    api.authenticator = TokenAuthenticator(token: Token(accessToken: "t")) { _ in
      refreshing.resolve()
      return try await Promise<Token>().value
    }
    let promise = api.request(write)
    try await refreshing.value
    clock.advance(by: try await clock.waitForSleep())
    let error = try await failure(of: promise)
    #expect(error.kind == .timedOut && error.isStored)
    #expect(try api.offlineStore.pending().map(\.mayHaveArrived) == [false])
  }

  @Test(arguments: Wrapper.allCases) func aFailedRefreshStoresTheWrite(wrapper: Wrapper) async throws {
    let server = try LoopbackServer { $0.path == "/token" ? .close : .status(401) }
    let api = client(for: server.url, configure: wrapper.install)
    api.authenticator = TokenAuthenticator(
      grant: .refreshToken(tokenUrl: "token", clientID: "a"),
      store: MemoryTokenStore(Token(accessToken: "t", refreshToken: "r")))
    #expect(try await failure(of: api.request(write)).isStored)
  }

  @Test(arguments: Wrapper.allCases) func anUnreachableServerStoresTheWrite(wrapper: Wrapper) async throws {
    let port = try LoopbackServer.ReservedPort()
    let api = client(for: port.url, configure: wrapper.install)
    let error = try await failure(of: api.request(write))
    #expect(error.kind == .unreachable && error.isStored)
    #expect(try api.offlineStore.pending().count == 1)
    withExtendedLifetime(port) {}
  }

  @Test(arguments: Wrapper.allCases) func aWriteThatMayHaveArrivedIsNotStored(wrapper: Wrapper) async throws {
    let server = try LoopbackServer { _ in .close }
    let api = client(for: server.url, configure: wrapper.install)
    await #expect(throws: (any Error).self) { try await api.request(write).value }
    #expect(try api.offlineStore.pending().isEmpty)
  }

  @Test(arguments: Wrapper.allCases) func aCutSuccessDeliversAStoredWrite(wrapper: Wrapper) async throws {
    let server = try LoopbackServer { _ in
      [.raw("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut"), .close]
    }
    let api = client(for: server.url, configure: wrapper.install)
    api.offlineStore.isPaused = true
    try await api.enqueue(write)
    api.offlineStore.isPaused = false
    #expect(try await api.replay().value.remaining == 0 && server.requests.count == 1)
  }

  @Test func aBackgroundTransferIsKept() async throws {
    let port = try LoopbackServer.ReservedPort()
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    var settings = SessionConfiguration.background
    settings.directory = folder.url
    settings.baseUrl = port.url
    Wrapper.interceptor.install(in: &settings)
    let api = Networking<Request>(sessionConfiguration: settings)
    await #expect(throws: AppError.self) { try await api.download(.get("a")).value }
    #expect(try api.unfinishedTransfers().count == 1)
    withExtendedLifetime(port) {}
  }

  @Test func aFailedRefreshIsNotRetried() async throws {
    struct Outer: Authenticator {
      let account = "ada"
      let inner: TokenAuthenticator

      func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
        do {
          return try await inner.intercept(request, next: next)
        } catch {
          throw NetworkError(kind: .unreachable, underlyingError: error)
        }
      }
    }
    let server = try LoopbackServer { _ in .close }
    let api = client(for: server.url) {
      $0.retryPolicy = RetryPolicy(count: 2, backoff: Backoff(initial: 0, maximum: 0))
    }
    api.authenticator = Outer(
      inner: TokenAuthenticator(
        grant: .clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b")))
    #expect(try await kind(of: api.request(.get("a"))) == .unreachable && server.requests.count == 1)
  }

  @Test(arguments: Wrapper.allCases, [false, true])
  func aLostConnectionIsRetried(wrapper: Wrapper, isDownload: Bool) async throws {
    let server = try LoopbackServer(replies: [.close, .text("whole")])
    let api = client(for: server.url) {
      wrapper.install(in: &$0)
      $0.retryPolicy = RetryPolicy(count: 1, backoff: Backoff(initial: 0, maximum: 0))
    }
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    if isDownload {
      _ = try await api.download(.get("a"), to: folder.file("a")).value
    } else {
      try await api.send(.get("a"))
    }
    #expect(server.requests.count == 2)
  }

  @Test(arguments: [false, true])
  func aWriteThatAnInterceptorRepeatsInVainWasStillSent(isNetworkInterceptor: Bool) async throws {
    let server = try LoopbackServer { _ in .close }
    let port = try LoopbackServer.ReservedPort()
    let failover = Intercepting { [url = port.url] request, next in
      if let reply = try? await next.send(request) { return reply }
      var again = request
      try again.setURL(url.appendingPathComponent("a"))
      return try await next.send(again)
    }
    let api = client(for: server.url) {
      if isNetworkInterceptor { $0.networkInterceptors = [failover] } else { $0.interceptors = [failover] }
      $0.retryPolicy = RetryPolicy(count: isNetworkInterceptor ? 2 : 0)
    }
    // A stored write has an idempotency key, and so may be retried.
    let error = try await failure(of: api.request(isNetworkInterceptor ? .post("a") : write))
    #expect(error.kind == .unreachable && error.wasSent && !error.isStored)
    #expect(server.requests.count == 1)
    withExtendedLifetime(port) {}
  }

  @Test func aWriteThatIsRedirectedToAnUnreachableServerIsStored() async throws {
    let port = try LoopbackServer.ReservedPort()
    let server = try LoopbackServer { [url = port.url] _ in
      .status(307, headers: ["Location": url.absoluteString])
    }
    let api = client(for: server.url)
    #expect(try await failure(of: api.request(write)).isStored)
    #expect(try api.offlineStore.pending().map(\.mayHaveArrived) == [false])
    withExtendedLifetime(port) {}
  }
}
