import Foundation
import Malibu
import TestSupport

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

/// Small GETs on kept-alive connections, where a client's own overhead shows most.
struct GetSuite: Suite {
  enum Client: String, CaseIterable, Codable {
    case libcurl = "bare libcurl"
    case malibu = "Malibu"
    case urlSession = "URLSession"
  }

  struct Trial: Codable {
    let client: Client
    let width: Int
    let server: URL
  }

  private static let path: String = "1k.json"

  let name: String = "get"

  func run() async throws -> Table {
    let nginx: Nginx = try await Nginx.shared()
    let trials: [Trial] = [64, 1].flatMap { width in
      Client.allCases.map { Trial(client: $0, width: width, server: nginx.url) }
    }
    let results: [(trial: Trial, figures: Figures)] = Array(zip(trials, try await medians(of: trials)))

    var table: Table = Table(
      title: "GET of 1 KB of JSON from nginx, HTTP/1.1 with keep-alive",
      columns: [
        "Client", "In flight", "Requests/s", "Of libcurl", "CPU/request", "p50", "p99", "Peak memory",
      ])
    for (trial, figures) in results {
      let yardstick: Figures? = results.first {
        $0.trial.client == .libcurl && $0.trial.width == trial.width
      }?.figures
      table.rows.append([
        trial.client.rawValue, String(trial.width), figures.rate.rounded(decimals: 0),
        (figures.rate / (yardstick?.rate ?? .nan)).rounded(decimals: 2), figures.cpuTime.inMicroseconds,
        figures.p50.inMicroseconds, figures.p99.inMicroseconds, figures.peakMemory.inMegabytes,
      ])
    }
    return table
  }

  func perform(_ trial: Trial) async throws -> Figures {
    let load: any Load = try load(for: trial)
    // Opens the connections and starts the client's threads.
    _ = try await load.run(for: 0.25)
    return try await Figures { try await load.run(for: 1) }
  }

  private func load(for trial: Trial) throws -> any Load {
    let url: URL = trial.server.appendingPathComponent(Self.path)
    let body: Data = Data(Nginx.smallJson.utf8)
    switch trial.client {
    case .libcurl:
      return try BareCurlLoad(url: url, width: trial.width, expectedSize: body.count)

    case .malibu:
      var settings: SessionConfiguration = .default
      settings.baseUrl = trial.server
      settings.maxConnectionsPerHost = trial.width
      let api: Networking<Request> = Networking(sessionConfiguration: settings)
      return TaskLoad(width: trial.width, expectedBody: body) {
        try await api.request(Request.get(Self.path)).validate().toData().value
      }

    case .urlSession:
      let settings: URLSessionConfiguration = .default
      settings.httpMaximumConnectionsPerHost = trial.width
      let session: URLSession = URLSession(configuration: settings)
      return TaskLoad(width: trial.width, expectedBody: body) {
        let (data, response): (Data, URLResponse) = try await session.data(from: url)
        guard (response as? HTTPURLResponse)?.statusCode == 200 else {
          throw BenchmarkError("A reply had the wrong status.")
        }
        return data
      }
    }
  }
}
