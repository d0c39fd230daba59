import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

/// A new queue, and the ways to use it.
struct Fleet {
  let url: String
  let queue: String = "queue's \(UUID.random())"

  init(url: String) { self.url = url }

  /// In the shared cluster, and with `ownDatabase` in a database that has no schema yet.
  init(ownDatabase: Bool = false) async throws {
    let cluster = try await Postgres.shared()
    url = ownDatabase ? cluster.url(database: try cluster.makeDatabase()) : cluster.url
  }

  func store() -> PostgresRequestStore { PostgresRequestStore(url: url, queue: queue) }

  func client(mode: NetworkingMode = .async, _ configure: (inout SessionConfiguration) -> Void = { _ in })
    -> Networking<Request>
  {
    var settings = SessionConfiguration.ephemeral
    settings.offline.store = store()
    configure(&settings)
    let api = Networking<Request>(mode: mode, sessionConfiguration: settings)
    // With the shared logger, each new client would silence those of other tests.
    api.logger = NetworkLogger()
    api.logger.level = .none
    return api
  }

  /// A client that stores and never sends.
  func producer(_ configure: (inout SessionConfiguration) -> Void = { _ in }) -> Networking<Request> {
    let api = client(configure)
    api.offlineStore.isPaused = true
    return api
  }

  func worker(_ configure: (inout SessionConfiguration) -> Void = { _ in }) -> Networking<Request> {
    let api = client(configure)
    api.offlineStore.startAutomaticReplay(backoff: Backoff(initial: 0.05, maximum: 0.2))
    return api
  }

  func workerProcess(lease: TimeInterval) throws -> ChildProcess {
    try ChildProcess(Executable.built("FleetWorker"), [url, queue, "\(lease)"])
  }

  /// The app's own connection, once the schema is there.
  func connect() async throws -> SQLConnection {
    try await store().migrate()
    return try SQLConnection(url)
  }
}

extension Request {
  static func write(_ path: String, to server: LoopbackServer, lane: String = "") -> Request {
    var request = post("\(server.url)/\(path)", parameters: ["path": path])
    request.delivery.lane = lane
    return request
  }
}

extension LoopbackServer {
  var paths: [String] { requests.map(\.path) }
}

/// Polls for an effect in the database, which raises no event.
func eventually(sourceLocation: SourceLocation = #_sourceLocation, _ isDone: () throws -> Bool) async throws {
  let end: ContinuousClock.Instant = .now + .seconds(60)
  while try !isDone() {
    try #require(.now < end, "It did not happen within a minute.", sourceLocation: sourceLocation)
    try await Task.sleep(for: .milliseconds(20))
  }
}

func storageError(sourceLocation: SourceLocation = #_sourceLocation, _ work: () async throws -> Void)
  async throws
  -> NetworkError
{
  let error = try await #require(throws: NetworkError.self, sourceLocation: sourceLocation) {
    try await work()
  }
  #expect(error.kind == .storage && !error.isStored, "\(error)", sourceLocation: sourceLocation)
  return error
}
