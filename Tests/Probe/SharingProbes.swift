import Foundation
import Malibu

/// Stores entries in a cache of 8 MiB, and prints the most bytes that it saw the cache's files take.
///
///     Probe fill FOLDER COUNT SIZE [at-exit]
enum FillProbe {
  static func run(_ arguments: [String]) throws {
    guard arguments.count > 2, let count = Int(arguments[1]), let size = Int(arguments[2]) else { exit(2) }
    let cache = try DiskCache(directory: URL(fileURLWithPath: arguments[0]), maxSize: 8 << 20)
    let peak = Locked(0)
    @Sendable func measure() {
      let bytes = ["", "-wal", "-shm"].reduce(0) { total, suffix in
        var status = stat()
        return total + (stat(arguments[0] + "/cache.sqlite" + suffix, &status) == 0 ? Int(status.st_size) : 0)
      }
      peak.withLock { $0 = max($0, bytes) }
    }
    Thread.detachNewThread { while usleep(2000) <= 0 { measure() } }
    let entry = CacheEntry(
      variant: "h", statusCode: 200, headers: [:], data: Data(count: size), requested: Date(),
      received: Date())
    for number in 0..<count {
      cache.store(entry, for: CacheKey(resource: "\(getpid())-\(number)", account: ""))
    }
    if arguments.last != "at-exit" { _ = try cache.size() }
    measure()
    say(String(peak.value))
  }
}

/// Makes one request with the token in a file, and prints its status.
///
///     Probe token FILE URL
enum TokenProbe {
  static func run(_ arguments: [String]) async throws {
    guard arguments.count == 2 else { exit(2) }
    var settings = SessionConfiguration.ephemeral
    settings.baseUrl = arguments[1]
    let api = Networking<Request>(sessionConfiguration: settings)
    api.authenticator = TokenAuthenticator(
      grant: .refreshToken(tokenUrl: "token", clientID: "app"),
      store: FileTokenStore(file: URL(fileURLWithPath: arguments[0])))
    say(String(try await api.request(.get("a")).value.statusCode))
  }
}
