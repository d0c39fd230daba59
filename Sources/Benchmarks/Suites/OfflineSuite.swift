import Foundation
import Malibu
import MalibuStorage
import TestSupport

/// Durable stores beside bare SQLite commits, and the cost of replay as the queue grows.
struct OfflineSuite: Suite {
  enum Trial: Codable {
    case bareCommits
    case stores(writers: Int)
    case replay(entries: Int, server: URL)
  }

  private static let body = Data(repeating: UInt8(ascii: "x"), count: 200)

  let name: String = "offline"

  func run() async throws -> [Comparison] {
    let server = try await Nginx.shared().url
    let stores = try await compare(
      "Durable stores of 200 bytes",
      [
        ("bare SQLite commits", .bareCommits), ("1 writer", .stores(writers: 1)),
        ("64 writers", .stores(writers: 64)),
      ])
    // Each of these is already a mean over thousands of flushes, and takes long.
    let replays = try await compare(
      "Replay",
      [
        ("10,000", .replay(entries: 10_000, server: server)),
        ("100,000", .replay(entries: 100_000, server: server)),
      ],
      rounds: 1)
    return [stores, replays]
  }

  func perform(_ trial: Trial) async throws -> Figures {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    switch trial {
    case .bareCommits:
      let schema = Schema(
        name: "benchmark", survivesPowerLoss: true, migrations: ["CREATE TABLE rows (content BLOB)"])
      let database = Connection(to: folder.file("bare.sqlite"), schema: schema)
      return try await Figures {
        try await Self.repeating(3000, onThreads: 1) {
          try database.creating { try $0.run("INSERT INTO rows VALUES (?)", .blob(Self.body)) }
        }
      }
    case .stores(let writers):
      let api = client(in: folder, server: "http://127.0.0.1")
      return try await Figures { try await fill(api, with: writers == 1 ? 3000 : 12_800, writers: writers) }
    case .replay(let entries, let server):
      let api = client(in: folder, server: server)
      _ = try await fill(api, with: entries, writers: 10)
      api.offlineStore.isPaused = false
      return try await Figures {
        let start: ContinuousClock.Instant = .now
        guard try await api.replay().value.delivered.count == entries else {
          throw BenchmarkError("Not every entry was delivered.")
        }
        return Array(repeating: start.secondsAgo / Double(entries), count: entries)
      }
    }
  }

  private func client(in folder: TemporaryFolder, server: some URLStringConvertible) -> Networking<Request> {
    var settings: SessionConfiguration = .default
    (settings.directory, settings.baseUrl) = (folder.url, server)
    let api = Networking<Request>(sessionConfiguration: settings)
    api.offlineStore.isPaused = true
    return api
  }

  private func fill(_ api: Networking<Request>, with count: Int, writers: Int) async throws -> [TimeInterval]
  {
    let latencies = try await Self.repeating(count, onThreads: writers) {
      api.request(.upload(data: Self.body, to: "protocol", storePolicy: .durable))
    }
    guard try api.offlineStore.totals().pending == count else {
      throw BenchmarkError("Not every entry was stored.")
    }
    return latencies
  }

  /// Storing blocks its caller, so each writer needs a thread.
  private static func repeating(
    _ count: Int, onThreads threads: Int, _ work: @escaping @Sendable () throws -> Void
  )
    async throws -> [TimeInterval]
  {
    let shares: [Promise<[TimeInterval]>] = (0..<threads).map { _ in Promise() }
    for share in shares {
      Thread.detachNewThread {
        share.settle(
          Result {
            try (0..<count / threads).map { _ in
              let start: ContinuousClock.Instant = .now
              try work()
              return start.secondsAgo
            }
          })
      }
    }
    return try await when(shares).value.flatMap { $0 }
  }
}
