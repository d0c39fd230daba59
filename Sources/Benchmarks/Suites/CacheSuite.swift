import Foundation
import Malibu
import TestSupport

/// Cache hits beside a loopback GET, one at a time, and look-ups as the cache grows.
struct CacheSuite: Suite {
  enum Work: Codable {
    case network
    case memoryHit
    case diskHit
    case lookUp(entries: Int, onDisk: Bool)
  }

  struct Trial: Codable {
    let work: Work
    let server: URL
  }

  let name: String = "cache"

  func run() async throws -> Table {
    let nginx: Nginx = try await Nginx(
      server: "location = /fresh { add_header Cache-Control max-age=600; try_files /1k.json =404; }")
    let groups: [[(name: String, work: Work)]] =
      [[("loopback GET", .network), ("memory hit", .memoryHit), ("disk hit", .diskHit)]]
      + [false, true].map { onDisk in
        [10_000, 100_000].map {
          ("\(onDisk ? "disk" : "memory") look-up among \($0)", .lookUp(entries: $0, onDisk: onDisk))
        }
      }
    var table: Table = Table(
      title: "The cache with 1 KB replies, one request at a time",
      columns: ["Work", "A second", "Ratio", "CPU each", "p50"])
    for group in groups {
      let results: [Figures] = try await medians(of: group.map { Trial(work: $0.work, server: nginx.url) })
      table.rows += zip(group, results).map { row, figures in
        [
          row.name, figures.rate.rounded(decimals: 0), (figures.rate / results[0].rate).rounded(decimals: 2),
          figures.cpuTime.inMicroseconds, figures.p50.inMicroseconds,
        ]
      }
    }
    try await nginx.stop()
    return table
  }

  func perform(_ trial: Trial) async throws -> Figures {
    let folder: TemporaryFolder = try TemporaryFolder()
    defer { folder.remove() }
    let load: any Load = try await load(for: trial, in: folder)
    _ = try await load.run(for: 0.25)
    return try await Figures { try await load.run(for: 0.75) }
  }

  private func load(for trial: Trial, in folder: TemporaryFolder) async throws -> any Load {
    let body: Data = Data(Nginx.smallJson.utf8)
    var settings: SessionConfiguration = .default
    (settings.baseUrl, settings.directory) = (trial.server, folder.url)
    if case .lookUp(let count, let onDisk) = trial.work {
      settings.cache = onDisk ? try DiskCache(directory: folder.url) : MemoryCache(maxSize: 256 << 20)
      let cache: ResponseCache = Networking<Request>(sessionConfiguration: settings).cache
      for number in 0..<count { try cache.store(body, for: Request.get("\(number)")) }
      // Asking the size writes what is waiting.
      _ = try cache.size()
      return TaskLoad(width: 1, expectedBody: body) {
        try cache.response(for: Request.get("\(Int.random(in: 0..<count))"))?.data ?? Data()
      }
    }
    if case .memoryHit = trial.work { settings.cache = MemoryCache() }
    let api: Networking<Request> = Networking(sessionConfiguration: settings)
    let (path, source): (String, Response.Source) =
      if case .network = trial.work { ("1k.json", .network) } else { ("fresh", .cache) }
    _ = try await api.request(.get(path)).value
    return TaskLoad(width: 1, expectedBody: body) {
      let response: Response = try await api.request(.get(path)).validate().value
      return response.source == source ? response.data : Data()
    }
  }
}
