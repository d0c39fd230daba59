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

  private static let body: Data = Data(repeating: UInt8(ascii: "x"), count: 200)

  let name: String = "offline"

  func run() async throws -> Table {
    let server: URL = try await Nginx.shared().url
    let stores: [Figures] = try await medians(of: [.bareCommits, .stores(writers: 1), .stores(writers: 64)])
    // Each of these is already a mean over thousands of flushes, and takes long.
    let replays: [Figures] = try await medians(
      of: [.replay(entries: 10_000, server: server), .replay(entries: 100_000, server: server)], rounds: 1)
    func rows(_ names: [String], _ group: [Figures]) -> [[String]] {
      zip(names, group).map { name, figures in
        [
          name, figures.rate.rounded(decimals: 0), (figures.rate / group[0].rate).rounded(decimals: 2),
          figures.cpuTime.inMicroseconds, figures.peakMemory.inMegabytes,
        ]
      }
    }
    return Table(
      title: "The offline store with 200-byte bodies, flushed to disk before each call returns",
      columns: ["Work", "Entries/s", "Ratio", "CPU/entry", "Peak memory"],
      rows: rows(["bare SQLite commits", "stores, 1 writer", "stores, 64 writers"], stores)
        + rows(["replay of 10,000", "replay of 100,000"], replays))
  }

  func perform(_ trial: Trial) async throws -> Figures {
    let folder: TemporaryFolder = try TemporaryFolder()
    defer { folder.remove() }
    switch trial {
    case .bareCommits:
      let schema: Schema = Schema(
        name: "benchmark", survivesPowerLoss: true, migrations: ["CREATE TABLE rows (content BLOB)"])
      let database: Connection = Connection(to: folder.file("bare.sqlite"), schema: schema)
      return try await Figures {
        try await Self.repeating(3000, onThreads: 1) {
          try database.creating { try $0.run("INSERT INTO rows VALUES (?)", .blob(Self.body)) }
        }
      }
    case .stores(let writers):
      let api: Networking<Request> = client(in: folder, server: "http://127.0.0.1")
      return try await Figures { try await fill(api, with: writers == 1 ? 3000 : 12_800, writers: writers) }
    case .replay(let entries, let server):
      let api: Networking<Request> = client(in: folder, server: server)
      _ = try await fill(api, with: entries, writers: 10)
      api.offlineStore.isPaused = false
      return try await Figures {
        guard try await api.replay().value.delivered.count == entries else {
          throw BenchmarkError("Not every entry was delivered.")
        }
        return Array(repeating: 0, count: entries)
      }
    }
  }

  private func client(in folder: TemporaryFolder, server: some URLStringConvertible) -> Networking<Request> {
    var settings: SessionConfiguration = .default
    (settings.directory, settings.baseUrl) = (folder.url, server)
    let api: Networking<Request> = Networking(sessionConfiguration: settings)
    api.offlineStore.isPaused = true
    return api
  }

  private func fill(_ api: Networking<Request>, with count: Int, writers: Int) async throws -> [TimeInterval]
  {
    let latencies: [TimeInterval] = try await Self.repeating(count, onThreads: writers) {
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
