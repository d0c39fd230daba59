import Foundation
import Malibu
import TestSupport

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

/// Small requests on kept-alive connections, where a client's own overhead shows most.
struct RequestsSuite: Suite {
  enum Client: String, CaseIterable, Codable {
    case libcurl = "bare libcurl"
    case malibu = "Malibu"
    case urlSession = "URLSession"
  }

  struct Trial: Codable {
    let client: Client
    let width: Int
    let server: URL
    let isPost: Bool
    let trustedCertificates: URL?
  }

  private static var note: [String: Any] { ["id": 7, "title": "Dune", "tags": ["desert", "spice"]] }

  let name: String = "requests"

  func run() async throws -> [Comparison] {
    // nginx refuses a POST to a file, and this has it answer as it would a GET.
    let nginx = try await Nginx(server: "location = /notes { error_page 405 =200 /1k.json; }")
    try nginx.files.write("", to: "notes")
    let works: [(title: String, server: URL, width: Int, isPost: Bool)] = [
      ("GET, 64 in flight", nginx.url, 64, false), ("GET, 1 in flight", nginx.url, 1, false),
      ("HTTPS, 64 in flight", nginx.httpsUrl, 64, false), ("HTTP/2, 64 in flight", nginx.http2Url, 64, false),
      ("JSON POST, 64 in flight", nginx.url, 64, true),
    ]
    var comparisons: [Comparison] = []
    for (title, server, width, isPost) in works {
      let roots = server == nginx.url ? nil : nginx.trustedCertificates
      // On Linux, URLSession cannot be told to trust a private authority.
      let clients = roots == nil ? Client.allCases : [.libcurl, .malibu]
      let trials = clients.map {
        (
          $0.rawValue,
          Trial(client: $0, width: width, server: server, isPost: isPost, trustedCertificates: roots)
        )
      }
      comparisons.append(try await compare(title, trials))
    }
    try await nginx.stop()
    return comparisons
  }

  func perform(_ trial: Trial) async throws -> Figures { try await load(for: trial).measure() }

  private func load(for trial: Trial) throws -> any Load {
    let url = trial.server.appendingPathComponent(trial.isPost ? "notes" : "1k.json")
    let reply = Data(Nginx.smallJson.utf8)
    switch trial.client {
    case .libcurl:
      return try BareCurlLoad(
        url: url, width: trial.width, expectedSize: reply.count, trusting: trial.trustedCertificates,
        posting: trial.isPost ? JSONSerialization.data(withJSONObject: Self.note) : nil)

    case .malibu:
      let api: Networking<Request> = .benchmarked(at: trial.server, connections: trial.width) {
        $0.tls.trustedCertificates = trial.trustedCertificates
      }
      return TaskLoad(width: trial.width, expectedBody: reply) {
        let request: Request = trial.isPost ? .post("notes", parameters: Self.note) : .get("1k.json")
        return try await api.request(request).validate().toData().value
      }

    case .urlSession:
      let settings: URLSessionConfiguration = .default
      settings.httpMaximumConnectionsPerHost = trial.width
      let session = URLSession(configuration: settings)
      return TaskLoad(width: trial.width, expectedBody: reply) {
        var request = URLRequest(url: url)
        if trial.isPost {
          request.httpMethod = "POST"
          request.httpBody = try JSONSerialization.data(withJSONObject: Self.note)
          request.setValue("application/json", forHTTPHeaderField: "Content-Type")
        }
        let (data, response) = try await session.data(for: request)
        guard (response as? HTTPURLResponse)?.statusCode == 200 else {
          throw BenchmarkError("A reply had the wrong status.")
        }
        return data
      }
    }
  }
}
