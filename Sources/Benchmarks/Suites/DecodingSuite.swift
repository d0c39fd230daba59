import Foundation
import Malibu
import TestSupport

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

/// The whole chain from an endpoint to models, with the default coder and with `JSONDecoder`.
struct DecodingSuite: Suite {
  enum Shape: String, Codable, CaseIterable {
    case typical = "Typical objects"
    case strings = "Long strings"
    case numbers = "Many numbers"
    case small = "Optionals, enums, dates"

    var sample: any JSONSample.Type {
      switch self {
      case .typical: Ticket.self
      case .strings: Article.self
      case .numbers: Series.self
      case .small: Visit.self
      }
    }
  }

  enum Way: String, Codable, CaseIterable {
    case foundation = "JSONDecoder"
    case coder = "JSONCoder"
    case foundationSnakeCase = "JSONDecoder, snake case"
    case coderSnakeCase = "JSONCoder, snake case"
    case untyped = "toJsonArray"
    case urlSession = "URLSession and JSONDecoder"

    var isSnakeCase: Bool { self == .foundationSnakeCase || self == .coderSnakeCase }
    var isOnlyForTypicalObjects: Bool { self == .untyped || self == .urlSession }
  }

  struct Trial: Codable {
    let shape: Shape
    let size: Int
    let width: Int
    let way: Way
    let server: URL

    var file: String { "\(shape)-\(size)\(way.isSnakeCase ? "-snake" : "").json" }
  }

  private enum Harbour: RequestConvertible {
    case list(file: String)

    static let headers: [String: String] = ["Accept": "application/json"]

    var request: Request {
      switch self {
      case .list(let file): .get(file)
      }
    }
  }

  private static let loads: [(name: String, size: Int, width: Int)] = [
    ("1 KB", 1000, 64), ("20 KB", 20_000, 64), ("20 KB", 20_000, 1), ("1 MB", 1_000_000, 8),
  ]

  let name: String = "decoding"

  func run() async throws -> [Comparison] {
    let nginx = try await Nginx(server: "add_header Cache-Control no-store;")
    var comparisons: [Comparison] = []
    for shape in Shape.allCases {
      for load in Self.loads where load.width > 1 || shape == .typical {
        let trials = Way.allCases.filter { !$0.isOnlyForTypicalObjects || shape == .typical }
          .map { Trial(shape: shape, size: load.size, width: load.width, way: $0, server: nginx.url) }
        for trial in trials {
          try json(of: shape.sample, for: trial).write(to: nginx.files.file(trial.file))
        }
        let work = "\(shape.rawValue), \(load.name), \(load.width) in flight"
        comparisons.append(try await compare(work, trials.map { ($0.way.rawValue, $0) }))
      }
    }
    try await nginx.stop()
    return comparisons
  }

  func perform(_ trial: Trial) async throws -> Figures { try await measure(trial.shape.sample, in: trial) }

  private func json<Sample: JSONSample>(of type: Sample.Type, for trial: Trial) throws -> Data {
    try Sample.reply(size: trial.size, isSnakeCase: trial.way.isSnakeCase).json
  }

  private func measure<Sample: JSONSample>(_ type: Sample.Type, in trial: Trial) async throws -> Figures {
    let expected = try Sample.reply(size: trial.size, isSnakeCase: false).models
    guard trial.way != .urlSession else {
      return try await urlSessionLoad(for: trial, expecting: expected).measure(for: 0.4)
    }
    var settings: SessionConfiguration = .default
    settings.baseUrl = trial.server
    settings.maxConnectionsPerHost = trial.width
    if trial.way == .coderSnakeCase { settings.decoder = JSONCoder(keys: .snakeCase) }
    if trial.way == .foundation || trial.way == .foundationSnakeCase {
      let decoder = JSONDecoder()
      decoder.dateDecodingStrategy = .iso8601
      if trial.way.isSnakeCase { decoder.keyDecodingStrategy = .convertFromSnakeCase }
      settings.decoder = decoder
    }
    let api = Networking<Harbour>(sessionConfiguration: settings)
    let endpoint = Harbour.list(file: trial.file)
    return try await ParallelLoad(width: trial.width) {
      let reply = api.request(endpoint).validate()
      if trial.way == .untyped { return try await reply.toJsonArray().value.count == expected.count }
      let models = try await reply.decode(using: [Sample].self).value
      return models.count == expected.count && models.last == expected.last
    }.measure(for: 0.4)
  }

  private func urlSessionLoad<Sample: JSONSample>(for trial: Trial, expecting expected: [Sample])
    -> ParallelLoad
  {
    let settings: URLSessionConfiguration = .default
    settings.httpMaximumConnectionsPerHost = trial.width
    let session = URLSession(configuration: settings)
    let url = trial.server.appendingPathComponent(trial.file)
    let decoder = JSONDecoder()
    decoder.dateDecodingStrategy = .iso8601
    return ParallelLoad(width: trial.width) {
      let (data, response) = try await session.data(from: url)
      guard (response as? HTTPURLResponse)?.statusCode == 200 else { return false }
      let models = try decoder.decode([Sample].self, from: data)
      return models.count == expected.count && models.last == expected.last
    }
  }
}
