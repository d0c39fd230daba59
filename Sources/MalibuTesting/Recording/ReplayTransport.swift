import Foundation
import Malibu

/// A transport that answers from a HAR file, written by ``RecordingTransport`` or by a browser, with no network.
///
///     let api = Networking<Library>(sessionConfiguration: .ephemeral, transport: try ReplayTransport(file: file))
///
/// A request gets the first unused entry with its method, URL and body, and after that the last of them again.
/// One that has no entry fails with `.invalidRequest`, which names the nearest.
public final class ReplayTransport: Transport {
  private let exchanges: [RecordedExchange]
  private let comparesBodies: Bool
  private let used = Locked<Set<Int>>([])

  /// Reads a recording.
  /// - Parameters:
  ///   - file: The HAR file.
  ///   - comparesBodies: Pass `false` if requests have something new in their bodies each time, such as a date.
  /// - Throws: `.storage` if the file cannot be read, and `.decoding`, with the entry's number, if it is broken.
  public convenience init(file: URL, comparesBodies: Bool = true) throws {
    let data: Data
    do {
      data = try Data(contentsOf: file.spelledAsOnDisk)
    } catch {
      throw NetworkError(
        kind: .storage, reason: "the recording \(file.path) cannot be read", underlyingError: error)
    }
    try self.init(data: data, named: file.lastPathComponent, comparesBodies: comparesBodies)
  }

  package init(data: Data, named name: String, comparesBodies: Bool = true) throws {
    exchanges = try HAR.exchanges(in: data, named: name)
    self.comparesBodies = comparesBodies
  }

  /// Answers as the server did.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    try Task.checkCancellation()
    let sent = RequestOutline(
      method: request.method.rawValue, url: request.address,
      body: try await request.withBodyInMemory().body?.data.map { String(decoding: $0, as: UTF8.self) },
      type: request.headers["Content-Type"])
    let differences = exchanges.map {
      $0.request.differences(from: sent, comparingBodies: comparesBodies)
    }
    let matches = exchanges.indices.filter { differences[$0].isEmpty }
    guard let last = matches.last else { throw mismatch(differences) }
    let chosen = used.withLock { used in matches.first { used.insert($0).inserted } ?? last }
    let isConditional = request.headers["If-None-Match"] ?? request.headers["If-Modified-Since"] != nil
    guard exchanges[chosen].statusCode == 304, !isConditional else {
      return try exchanges[chosen].reply(statusCode: exchanges[chosen].statusCode)
    }
    // Whoever recorded it had the body in a cache, and this client has not.
    guard let whole = matches.last(where: { $0 <= chosen && exchanges[$0].hasRepresentation }) else {
      throw NetworkError(
        kind: .invalidRequest, reason: "the recording has only a 304 for it; record with an empty cache")
    }
    return try exchanges[whole].reply(statusCode: 200)
  }

  private func mismatch(_ differences: [[String]]) -> NetworkError {
    func distance(_ index: Int) -> Int {
      differences[index].count + (differences[index].first == "path" ? 4 : 0)
    }
    let nearest = exchanges.indices.min { distance($0) < distance($1) }.map { index in
      let request = exchanges[index].request
      return "the nearest is \(request.method) \(Redaction.standard.apply(toURL: request.url.string)), "
        + "with another \(differences[index].joined(separator: " and "))"
    }
    return NetworkError(
      kind: .invalidRequest, reason: "it is not in the recording; \(nearest ?? "that is empty")")
  }
}

extension RecordedExchange {
  /// A browser saves the cached body with a 304.
  fileprivate var hasRepresentation: Bool {
    statusCode == 200 || (statusCode == 304 && body?.isEmpty == false)
  }
}
