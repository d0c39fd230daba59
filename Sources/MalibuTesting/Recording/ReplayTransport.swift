import Foundation
import Malibu

/// A transport that answers offline from a HAR file, written by ``RecordingTransport`` or by a browser.
///
///     let replay = try ReplayTransport(file: file)
///     let api = Networking<Library>(sessionConfiguration: .ephemeral, transport: replay)
///
/// A request gets the first unused entry with its method, URL and body, and after that the last of them
/// again. One that has no entry fails with `.invalidRequest`, which names the nearest.
public final class ReplayTransport: Transport {
  private let exchanges: [RecordedExchange]
  private let comparesBodies: Bool
  private let index: Locked<ReplayIndex>

  /// Reads a recording.
  /// - Parameters:
  ///   - file: The HAR file.
  ///   - comparesBodies: Pass `false` if request bodies differ on each run, for example by a date.
  /// - Throws: `.storage` if the file cannot be read, and `.decoding`, with the entry's number, if invalid.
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
    index = Locked(ReplayIndex(exchanges, comparesBodies: comparesBodies))
  }

  /// Gives `true`, since it connects to nothing.
  public func enforces(_ policy: AddressPolicy) -> Bool { true }

  /// Answers as the server did.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    try Task.checkCancellation()
    let body = try await request.body?.inMemory().uncompressed.data
    let sent = NormalizedRequest(
      method: request.method.rawValue, url: request.address,
      body: body.map { String(decoding: $0, as: UTF8.self) },
      type: request.headers["Content-Type"])
    guard let (chosen, whole) = index.withLock({ $0.take(for: sent) }) else { throw mismatch(with: sent) }
    let isConditional = request.headers["If-None-Match"] ?? request.headers["If-Modified-Since"] != nil
    guard exchanges[chosen].statusCode == 304, !isConditional else {
      return try exchanges[chosen].reply(statusCode: exchanges[chosen].statusCode)
    }
    // The recording client had the body cached and this one does not, so answer with a recorded full body.
    guard let whole else {
      throw NetworkError(
        kind: .invalidRequest, reason: "the recording has only a 304 for it; record with an empty cache")
    }
    return try exchanges[whole].reply(statusCode: 200)
  }

  private func mismatch(with sent: NormalizedRequest) -> NetworkError {
    let differences = exchanges.map { $0.request.differences(from: sent, comparingBodies: comparesBodies) }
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
