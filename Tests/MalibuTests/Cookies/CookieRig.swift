import Foundation
import Malibu
import MalibuTesting
import TestSupport

/// A client whose transport stands in for every host, so that tests can use any name and reach none.
struct CookieRig {
  private struct Web: Transport {
    func send(_ request: PreparedRequest) async throws -> Reply {
      let lines = try JSONDecoder().decode(
        [String].self, from: await request.body?.open().collect() ?? Data("[]".utf8))
      let heard = request.headers.values(for: "Cookie").joined(separator: "\n")
      return Reply(
        statusCode: 200, headers: Headers(lines.map { ("Set-Cookie", $0) }),
        body: ByteStream(Data(heard.utf8)))
    }
  }

  /// 15 January 2027, 08:00:00 UTC.
  static let start = Date(timeIntervalSince1970: 1_800_000_000)
  static let site = "https://www.example.com/"
  static let file = "account_7-2e2e3dc7cb614387/cookies/cookies.sqlite"

  let api: Networking<Request>
  let clock = ManualClock(now: start)

  /// With a folder, the client is named and starts from `preset`.
  init(
    in folder: URL? = nil, preset: SessionConfiguration = .default,
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) {
    var settings = preset
    settings.directory = folder
    settings.name = folder == nil ? nil : "account 7"
    settings.clock = clock
    configure(&settings)
    api = Networking(sessionConfiguration: settings, transport: Web())
  }

  var names: [String] { api.cookies.all().map(\.name) }

  /// Has `url` answer with these `Set-Cookie` lines.
  func set(_ lines: [String], from url: String = site) async throws {
    var request = Request.post(url)
    request.body = .data(try JSONEncoder().encode(lines))
    _ = try await api.request(request).validate().value
  }

  /// The `Cookie` lines that `url` gets.
  func sent(to url: String = site, headers: [String: String] = [:]) async throws -> String {
    String(decoding: try await api.request(.get(url, headers: headers)).value.data, as: UTF8.self)
  }
}
