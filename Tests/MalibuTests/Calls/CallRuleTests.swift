import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// Each rule of the pipeline against each kind of call.
@Suite(.timeLimit(.minutes(3))) final class CallRuleTests: Sendable {
  struct Refused: Error, Equatable, Validating {
    func validate(_ response: Response) throws { throw self }
  }

  /// A replay after its caller has gone has only what was stored.
  static let withWaitingCaller = CallKind.allCases.filter { $0 != .replay }

  let folder: TemporaryFolder
  let server: LoopbackServer
  let other: LoopbackServer

  init() throws {
    folder = try TemporaryFolder()
    server = try LoopbackServer { $0.path == "/stall" ? .stall : CallKind.reply(to: $0) }
    other = try LoopbackServer { CallKind.reply(to: $0) }
  }

  deinit { folder.remove() }

  private func credentials(in request: LoopbackServer.Request?) -> [String?] {
    ["Authorization", "X-Api-Key", "X-Tenant"].map { request?.headers[$0] }
  }

  private func signedClient(_ kind: CallKind, hasBase: Bool = true, interceptors: [any Interceptor] = [])
    -> Networking<Request>
  {
    let api = kind.client(for: hasBase ? server.url : nil, in: folder) {
      $0.headers = ["X-Api-Key": "k", "X-Tenant": "acme"]
      $0.sensitiveHeaders = ["x-TENANT"]
      $0.interceptors = interceptors
    }
    api.authenticate(bearerToken: "t")
    return api
  }

  @Test(arguments: CallKind.allCases) func credentialsGoToTheBaseOriginAlone(kind: CallKind) async throws {
    let api = signedClient(kind)
    try await kind.perform(.get("a"), on: api, in: folder)
    try await kind.perform(.get(other.url), on: api, in: folder)
    #expect(server.requests.map(credentials) == [["Bearer t", "k", "acme"]])
    #expect(other.requests.map(credentials) == [[nil, nil, nil]])
  }

  @Test(arguments: CallKind.allCases, [true, false])
  func anInterceptorCannotTakeCredentialsToAnotherOrigin(kind: CallKind, hasBase: Bool) async throws {
    let mirror = Intercepting { [other] request, next in
      _ = try await next.send(PreparedRequest(url: other.url)).body.collect()
      _ = try await next.send(PreparedRequest(url: other.url, headers: request.headers)).body.collect()
      var moved = request
      try moved.setURL(other.url)
      return try await next.send(moved)
    }
    try await kind.perform(
      .get(server.url), on: signedClient(kind, hasBase: hasBase, interceptors: [mirror]), in: folder)
    #expect(other.requests.map(credentials) == Array(repeating: [nil, nil, nil], count: 3))
  }

  @Test(arguments: withWaitingCaller) func theContextAndLabelReachEveryHook(kind: CallKind) async throws {
    let seen = Locked<[String]>([])
    let spy = Intercepting(editing: { request in
      seen.withLock { $0.append("\(request.context[Tenant.self] ?? "") \(request.label ?? "")") }
    })
    let rebuild = Intercepting { request, next in
      try await next.send(PreparedRequest(method: request.method, url: request.url, body: request.body))
    }
    let api = kind.client(for: server.url, in: folder) {
      $0.interceptors = [spy, rebuild]
      $0.networkInterceptors = [spy]
    }
    api.beforeEach = { request in
      seen.withLock { $0.append("\(request.context[Tenant.self] ?? "") \(request.label ?? "")") }
      return request
    }
    var request = Request.get("books/7")
    request.context[Tenant.self] = "acme"
    request.label = "books/{id}"
    try await kind.perform(request, on: api, in: folder)
    #expect(seen.value == Array(repeating: "acme books/{id}", count: 3))
    #expect(server.requests.allSatisfy { !"\(Array($0.headers))".contains("acme") })
  }

  @Test(arguments: CallKind.allCases) func taskLocalValuesFollowTheirOwnCall(kind: CallKind) async throws {
    let seen = Locked<[String]>([])
    @Sendable func note(_ hook: String, _ path: String?) {
      seen.withLock { $0.append("\(hook) \(path ?? "") \(Trace.id ?? "none")") }
    }
    let api = kind.client(for: server.url, in: folder, mode: .sync) {
      $0.interceptors = [Intercepting(editing: { note("interceptor", $0.url.lastPathComponent) })]
      $0.networkInterceptors = [Intercepting(editing: { note("network", $0.url.lastPathComponent) })]
    }
    api.beforeEach = { request in
      note("beforeEach", request.resource)
      return request
    }
    api.preProcessRequest = { request in
      note("preProcess", request.url?.lastPathComponent)
      return request
    }
    let ids = kind == .replay ? ["0"] : (0..<6).map(String.init)
    try await withThrowingTaskGroup(of: Void.self) { group in
      for id in ids {
        group.addTask {
          try await Trace.$id.withValue(id) { try await kind.perform(.get(id), on: api, in: self.folder) }
        }
      }
      try await group.waitForAll()
    }
    let expected = ["beforeEach", "interceptor", "network", "preProcess"].flatMap { hook in
      ids.map { "\(hook) \($0) \($0)" }
    }
    #expect(seen.value.sorted() == expected)
  }

  @Test(arguments: CallKind.allCases) func cancellingAllEndsTheCallAndFreesItsSlot(kind: CallKind)
    async throws
  {
    let api = kind.client(for: server.url, in: folder, mode: .sync)
    let call = Task { try await kind.perform(.get("stall"), on: api, in: folder) }
    _ = try await server.waitForRequests(1)
    api.cancelAllRequests()
    await #expect(throws: CancellationError.self) { try await call.value }
    try await server.waitForClientCloses(1)
    #expect(try await api.request(.get("next")).value.statusCode == 200)
  }

  /// A durable request is the exception: it is delivered whether or not its caller still waits.
  @Test(arguments: CallKind.allCases.filter { $0 != .durable })
  func cancellingTheTaskClosesTheConnection(kind: CallKind) async throws {
    let api = kind.client(for: server.url, in: folder)
    let call = Task { try await kind.perform(.get("stall"), on: api, in: folder) }
    _ = try await server.waitForRequests(1)
    call.cancel()
    await #expect(throws: CancellationError.self) { try await call.value }
    try await server.waitForClientCloses(1)
  }

  @Test(arguments: CallKind.allCases) func middlewareDecidesWhetherItIsSent(kind: CallKind) async throws {
    let api = kind.client(for: server.url, in: folder)
    let count = Locked(0)
    api.middleware = { gate in
      count.withLock { $0 += 1 }
      gate.resolve()
    }
    try await kind.perform(.get("allowed"), on: api, in: folder)
    #expect(count.value == 1)
    api.middleware = { $0.reject(Refused()) }
    let error = await #expect(throws: (any Error).self) {
      try await kind.perform(.get("no"), on: api, in: folder)
    }
    #expect(error is Refused || (error as? NetworkError)?.underlyingError is Refused)
    #expect(server.requests.map(\.path) == ["/allowed"])
  }

  @Test(arguments: withWaitingCaller, [true, false])
  func validatorsJudgeTheReplyWhoeverGaveIt(kind: CallKind, isIntercepted: Bool) async throws {
    let api = kind.client(for: server.url, in: folder) {
      if isIntercepted { $0.interceptors = [Intercepting { _, _ in Reply(statusCode: 200) }] }
    }
    var request = Request.get("a")
    request.validators = [Refused()]
    await #expect(throws: Refused()) { try await kind.perform(request, on: api, in: folder) }
  }

  @Test(arguments: CallKind.allCases) func eachExchangeIsLoggedOnceWithoutSecrets(kind: CallKind) async throws
  {
    let entries = Locked<[String]>([])
    let api = signedClient(kind)
    api.logger = NetworkLogger(level: .verbose)
    api.logger.output = LogOutput { entry in entries.withLock { $0.append(entry) } }
    try await kind.perform(.get("a"), on: api, in: folder)
    #expect(entries.value.filter { !$0.hasPrefix("error") }.map { $0.prefix(3) } == ["-->", "<--"])
    let log = entries.value.joined()
    #expect(log.contains("X-Tenant: REDACTED") && !log.contains("acme") && !log.contains("Bearer t"))
  }

  @Test(arguments: withWaitingCaller) func aFailureNamesTheRouteAndIsLogged(kind: CallKind) async throws {
    let port = try LoopbackServer.ReservedPort()
    let logged = Promise<String>()
    let api = kind.client(for: port.url, in: folder)
    api.logger = NetworkLogger(level: .error)
    api.logger.output = LogOutput { logged.resolve($0) }
    var request = Request.get("books/7")
    request.label = "books/{id}"
    let error = await #expect(throws: NetworkError.self) {
      try await kind.perform(request, on: api, in: folder)
    }
    #expect("\(try #require(error))".contains("/books/7 [books/{id}] failed (unreachable)"))
    #expect(try await logged.value.contains("[books/{id}]"))
  }
}
