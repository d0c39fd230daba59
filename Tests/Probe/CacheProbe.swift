import Foundation
import Malibu

/// A short-lived client with a disk cache, which prints each reply's source.
///
///     Probe cache FOLDER URL POLICY RESOURCE...
enum CacheProbe {
  static func run(_ arguments: [String]) async throws {
    guard arguments.count > 3, let policy = CachePolicy(rawValue: arguments[2]) else { exit(2) }
    var settings = SessionConfiguration.default.probing(folder: arguments[0], baseUrl: arguments[1])
    settings.cachePolicy = policy
    let api = Networking<Request>(sessionConfiguration: settings)
    api.authenticate(bearerToken: "secret-token")
    for resource in arguments.dropFirst(3) { print(try await api.request(.get(resource)).value.source) }
  }
}
