import Foundation

/// Fails if common work makes more heap allocations than it is allowed. Unlike times, the counts hardly depend on
/// the machine, so CI can hold them. A request's limit leaves room for a busy machine, where fewer requests
/// share each turn of the event loop. A change that lowers a count should lower its limit too.
enum AllocationLimits {
  static let flag: String = "--check-allocations"

  static func check() async throws {
    let nginx = try await RequestsSuite.startServer()
    // Only those above libcurl's count, since its own differ between versions.
    func overhead(of work: RequestsSuite.Work, by client: RequestsSuite.Client = .malibu) async throws
      -> Double
    {
      func trial(_ client: RequestsSuite.Client) -> RequestsSuite.Trial {
        RequestsSuite.Trial(client: client, work: work, width: 64, server: nginx.url)
      }
      return try await count(trial(client), in: RequestsSuite())
        - count(trial(.libcurl), in: RequestsSuite())
    }
    let hit = CacheSuite.Trial(work: .memoryHit, server: nginx.url)
    let rows: [(work: String, count: Double, limit: Double)] = [
      ("a GET, above libcurl", try await overhead(of: .get), 36),
      ("a GET of an absolute URL, above libcurl", try await overhead(of: .get, by: .absoluteUrl), 36),
      ("a GET of an endpoint, above libcurl", try await overhead(of: .get, by: .endpoint), 36),
      ("a signed JSON POST, above libcurl", try await overhead(of: .signedPost), 60),
      ("a cache hit", try await count(hit, in: CacheSuite()), 41.5),
      ("a promise link", try await count(.links, in: PromisesSuite()) / Double(PromisesSuite.length), 2.1),
    ]
    try await nginx.stop()
    for (work, count, limit) in rows {
      print("\(count.rounded(decimals: 1)) allocations for \(work); the limit is \(limit)")
    }
    if let row = rows.first(where: { $0.count > $0.limit }) {
      throw BenchmarkError("There are too many allocations for \(row.work).")
    }
  }

  private static func count<Kind: Suite>(_ trial: Kind.Trial, in suite: Kind) async throws -> Double {
    guard let count = try await suite.performInChild(trial).allocations, count > 0 else {
      throw BenchmarkError("Allocations can be counted only with glibc, and without a sanitizer.")
    }
    return count
  }
}
