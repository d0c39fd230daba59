import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A client with a new store of the kind under test, for a server that is down until a test starts it.
struct OfflineRig {
  let port: LoopbackServer.ReservedPort
  let folder: TemporaryFolder
  let api: Networking<Request>
  private let open: @Sendable (SessionConfiguration) -> (any RequestStore)?

  init(
    mode: NetworkingMode = .async, mocks: MockProvider<Request>? = nil,
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) throws {
    port = try LoopbackServer.ReservedPort()
    folder = try TemporaryFolder()
    let open = StoreUnderTest.current.make()
    self.open = open
    api = client(for: port.url, mode: mode, mocks: mocks, in: folder) { settings in
      configure(&settings)
      settings.offline.store = settings.offline.store ?? open(settings)
    }
  }

  var store: OfflineStore { api.offlineStore }
  var pending: [String] { get throws { try store.pending().map(\.request.resource) } }
  var failed: [String] { get throws { try store.failed().map(\.request.resource) } }

  /// Everything below the folder, folders too.
  var contents: [URL] {
    get throws { try FileManager.default.subpathsOfDirectory(atPath: folder.path).map(folder.file) }
  }
  var files: [URL] { get throws { try contents.filter { try Self.status(of: $0).isFile } } }
  var copies: [URL] { get throws { try files.filter { $0.path.contains("/files/") } } }

  static func status(of url: URL) throws -> (isFile: Bool, mode: Int?) {
    let attributes = try FileManager.default.attributesOfItem(atPath: url.path)
    return (attributes[.type] as? FileAttributeType == .typeRegular, attributes[.posixPermissions] as? Int)
  }

  func anotherClient(configure: (inout SessionConfiguration) -> Void = { _ in }) -> Networking<Request> {
    client(for: port.url, in: folder) { settings in
      configure(&settings)
      settings.offline.store = settings.offline.store ?? open(settings)
    }
  }

  func serve(_ handler: @escaping LoopbackServer.Handler = { _ in .status(201) }) throws -> LoopbackServer {
    try LoopbackServer(port: port.port, handler: handler)
  }

  func serve(replies: [LoopbackServer.Reply]) throws -> LoopbackServer {
    try LoopbackServer(port: port.port, replies: replies)
  }

  @discardableResult
  func post(_ resource: String, _ policy: StorePolicy = .offline) -> NetworkPromise {
    api.request(.post(resource, storePolicy: policy))
  }

  /// Stores a write to each resource without trying to send any, and gives the ids of all that are pending.
  @discardableResult
  func fill(_ resources: String...) async throws -> [Int64] {
    try await fill(resources.map { .post($0, storePolicy: .durable) })
  }

  @discardableResult
  func fill(_ requests: [Request]) async throws -> [Int64] {
    store.isPaused = true
    defer { store.isPaused = false }
    for request in requests { try await Self.expectStored(api.request(request)) }
    try await waitUntilIdle()
    return try store.pending().map(\.id)
  }

  /// Waits for the tries that are under way, and starts none.
  func waitUntilIdle(resuming: Bool = true) async throws {
    store.isPaused = true
    defer { store.isPaused = !resuming }
    try await replay()
  }

  @discardableResult
  func replay() async throws -> ReplayReport { try await api.replay().timeout(60).value }

  static func expectStored(_ promise: NetworkPromise, sourceLocation: SourceLocation = #_sourceLocation)
    async throws
  {
    let error = try await failure(of: promise, sourceLocation: sourceLocation)
    #expect(error.isStored, "\(error)", sourceLocation: sourceLocation)
  }

  static func expectNotStored(
    _ promise: NetworkPromise, _ kind: NetworkError.Kind, saying words: String? = nil,
    sourceLocation: SourceLocation = #_sourceLocation
  ) async throws {
    let error = try await failure(of: promise, sourceLocation: sourceLocation)
    let hasWords = words.map { error.reason.contains($0) } ?? true
    #expect(error.kind == kind && !error.isStored && hasWords, "\(error)", sourceLocation: sourceLocation)
  }

  /// Waits for an event of one kind.
  static func wait(for kind: OfflineStore.Event.Kind, in events: AsyncStream<OfflineStore.Event>) async throws
  {
    let event = Promise { () async throws -> OfflineStore.Event? in await events.first { $0.kind == kind } }
    _ = try await event.timeout(60).value
  }

}

extension Request {
  /// A durable POST, whose body is `{"n":number}` if there is a number.
  static func write(
    _ resource: String, lane: String = "", number: Int? = nil,
    _ configure: (inout Delivery) -> Void = { _ in }
  ) -> Request {
    var request = post(resource, parameters: number.map { ["n": $0] } ?? [:], storePolicy: .durable)
    request.delivery.lane = lane
    configure(&request.delivery)
    return request
  }
}

extension LoopbackServer {
  var paths: [String] { requests.map(\.path) }
  var keys: [String?] { requests.map { $0.headers["Idempotency-Key"] } }
}
