import Foundation
import Malibu

/// A short program with a disk cache: `CacheProbe FOLDER BASE-URL POLICY RESOURCE...` prints each reply's source.
@main struct CacheProbe {
  static func main() async throws {
    let arguments = CommandLine.arguments
    guard arguments.count > 4, let policy = CachePolicy(rawValue: arguments[3]) else { exit(2) }
    var settings = SessionConfiguration.default
    (settings.directory, settings.name) = (URL(fileURLWithPath: arguments[1]), "probe")
    (settings.baseUrl, settings.cachePolicy) = (arguments[2], policy)
    let api = Networking<Request>(sessionConfiguration: settings)
    api.authenticate(bearerToken: "secret-token")
    for resource in arguments.dropFirst(4) { print(try await api.request(.get(resource)).value.source) }
  }
}
