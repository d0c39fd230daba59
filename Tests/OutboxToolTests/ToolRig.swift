import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A paused client with an SQLite store, its server, and the program to run on that store.
struct ToolRig {
  let scratch: TemporaryFolder
  let server: LoopbackServer
  let records: SQLiteRequestStore
  let api: Networking<Request>

  init(_ handler: @escaping LoopbackServer.Handler = { _ in .status(201) }) throws {
    scratch = try TemporaryFolder()
    server = try LoopbackServer(handler: handler)
    records = SQLiteRequestStore(folder: scratch.file("client/offline"))
    api = Self.client(of: server, store: records)
    api.offlineStore.isPaused = true
  }

  var folder: String { records.location.path }

  static func client(of server: LoopbackServer, store: SQLiteRequestStore) -> Networking<Request> {
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = server.url
    settings.offline.store = store
    settings.offline.batching["events"] = .jsonArray(maxCount: 10)
    return Networking(sessionConfiguration: settings)
  }

  @discardableResult
  func add(_ request: Request, _ configure: (inout Request) throws -> Void = { _ in }) async throws -> Int64 {
    var request = request
    try configure(&request)
    return try await api.enqueue(request).id
  }

  @discardableResult
  func addUpload(_ bytes: Data) async throws -> Int64 {
    try await add(.post("upload")) { $0.body = .file(try scratch.write(bytes, to: "upload")) }
  }

  func deliver() async throws {
    api.offlineStore.isPaused = false
    defer { api.offlineStore.isPaused = true }
    _ = try await api.replay().timeout(60).value
  }

  /// The `offline` folder of a copy of the store in an older format.
  func copyOfFixture(format: Int) throws -> URL {
    try FileManager.default.copyItem(
      at: fixture("offline-v\(format)/Request-bb1e46befd7eeb6a"), to: scratch.file("old"))
    return scratch.file("old/offline")
  }
}

func tool(_ arguments: [String]) async throws -> ChildProcess.Outcome {
  try await ChildProcess.run(Executable.built("malibu-outbox"), arguments)
}

@discardableResult
func output(_ arguments: String...) async throws -> String {
  try await ChildProcess.output(of: Executable.built("malibu-outbox"), arguments)
}

func json<Value>(_ arguments: String..., as type: Value.Type = [String: Any].self) async throws -> Value {
  let text = try await ChildProcess.output(of: Executable.built("malibu-outbox"), arguments + ["--json"])
  return try #require(JSONSerialization.jsonObject(with: Data(text.utf8)) as? Value)
}

func expectFailure(
  _ arguments: String..., saying words: String, status: Int32 = 1,
  sourceLocation: SourceLocation = #_sourceLocation
) async throws {
  let outcome = try await tool(arguments)
  let isExpected = outcome.status == status && (outcome.errors + outcome.output).contains(words)
  #expect(isExpected, "\(outcome)", sourceLocation: sourceLocation)
}

func exists(_ url: URL) -> Bool { FileManager.default.fileExists(atPath: url.path) }

func mode(of url: URL) throws -> Int? {
  try FileManager.default.attributesOfItem(atPath: url.path)[.posixPermissions] as? Int
}

/// The bytes of each file below a folder, by its relative path.
func files(in folder: URL) throws -> [String: Data] {
  try FileManager.default.subpathsOfDirectory(atPath: folder.path).reduce(into: [:]) { files, path in
    files[path] = try? Data(contentsOf: folder.appendingPathComponent(path))
  }
}

extension SQLiteRequestStore {
  func allRecords() throws -> [RequestRecord] {
    let entries = try OfflineStore(store: self).outbox.read { transaction in
      try RequestRecord.State.allCases.flatMap { try transaction.page(of: $0, after: .min, limit: .max) }
    }
    return entries?.map(\.record) ?? []
  }

  func execute(_ script: String) throws { _ = try inspect { try $0.execute(script: script) } }
}
