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
  private let used = Locked<Set<Int>>([])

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
  }

  /// Answers as the server did.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    try Task.checkCancellation()
    let sent = NormalizedRequest(
      method: request.method.rawValue, url: request.address,
      body: try await request.withBodyInMemory().body?.data.map { String(decoding: $0, as: UTF8.self) },
      type: request.headers["Content-Type"])
    let differences = exchanges.map { $0.request.differences(from: sent, comparingBodies: comparesBodies) }
    let matches = exchanges.indices.filter { differences[$0].isEmpty }
    guard let last = matches.last else { throw mismatch(differences) }
    let chosen = used.withLock { used in matches.first { used.insert($0).inserted } ?? last }
    let isConditional = request.headers["If-None-Match"] ?? request.headers["If-Modified-Since"] != nil
    guard exchanges[chosen].statusCode == 304, !isConditional else {
      return try exchanges[chosen].reply(statusCode: exchanges[chosen].statusCode)
    }
    // The recording client had the body cached and this one does not, so answer with a recorded full body.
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

/// One entry of a recording, ready to answer with.
struct RecordedExchange: Sendable {
  /// What a transport can throw.
  private static let failures: [NetworkError.Kind] = [
    .invalidRequest, .unreachable, .timedOut, .connectionLost, .tls, .invalidResponse, .responseTooLarge,
  ]

  let request: NormalizedRequest
  let statusCode: Int
  private var headers: Headers
  /// `nil` if there was a body and the browser did not save it.
  let body: Data?
  private let failure: NetworkError.Kind?

  /// Gives `nil` for an entry that is not HTTP, such as a `data:` URL, and for one that a browser gave up on.
  init?(_ entry: HAR.SavedEntry) throws {
    let scheme = entry.request.url.cut(at: ":").head.lowercased()
    if scheme != "http", scheme != "https", scheme.isToken, entry.request.url.contains(":") { return nil }
    request = NormalizedRequest(
      method: entry.request.method, url: try HTTPURL(absolute: entry.request.url),
      body: entry.request.postData?.text, type: entry.request.postData?.mimeType)
    guard let response = entry.response else { return nil }
    statusCode = max(0, response.status ?? 0)
    failure = response.failure.map { name in Self.failures.first { $0.description == name } ?? .connectionLost
    }
    guard statusCode > 0 || failure != nil else { return nil }
    guard statusCode == 0 || (100...999).contains(statusCode) else {
      throw NetworkError(kind: .decoding, reason: "\(statusCode) is not a status")
    }
    // Drop HTTP/2 pseudo-headers, and split repeated headers, which Firefox joins with line breaks.
    headers = Headers(
      (response.headers ?? []).filter { !$0.name.hasPrefix(":") }.flatMap { field in
        field.value.pieces(separatedBy: "\n").map { (field.name, $0) }
      })
    body = try response.content.map(Self.bytes) ?? Data()
    adjustHeaders(for: response.content)
  }

  private static func bytes(of content: HAR.Content) throws -> Data? {
    guard let text = content.text else { return content.size ?? 0 > 0 ? nil : Data() }
    guard let encoding = content.encoding, !encoding.isEmpty else { return Data(text.utf8) }
    guard encoding.equalsIgnoringCase("base64"),
      let data = Data(base64Encoded: Data(text.utf8.filter { $0 > 0x20 }))
    else {
      throw NetworkError(kind: .decoding, reason: "the body is marked \(encoding), and is not valid base64")
    }
    return data
  }

  /// Makes the headers match the body. A HAR stores the body decompressed and its text as Unicode, but keeps
  /// the headers as they were on the wire.
  private mutating func adjustHeaders(for content: HAR.Content?) {
    if headers["Content-Type"] == nil, let type = content?.mimeType, !type.isEmpty {
      headers["Content-Type"] = type
    }
    guard let body, !body.isEmpty else { return }
    (headers["Content-Encoding"], headers["Transfer-Encoding"]) = (nil, nil)
    if headers["Content-Length"] != nil, failure == nil { headers["Content-Length"] = String(body.count) }
    if content?.encoding?.isEmpty != false, let type = headers.mediaType, !type.mayBeUTF8 {
      headers["Content-Type"] = "\(type.type)/\(type.subtype); charset=utf-8"
    }
  }

  /// Whether this entry has a full body. A browser saves the cached body with a 304.
  var hasRepresentation: Bool { statusCode == 200 || (statusCode == 304 && body?.isEmpty == false) }

  func reply(statusCode: Int) throws -> Reply {
    let error = failure.map { NetworkError(kind: $0, reason: "it failed so when it was recorded") }
    if statusCode == 0, let error { throw error }
    guard
      let data = body ?? ((300..<400).contains(statusCode) || request.method == "HEAD" ? Data() : nil)
    else {
      throw NetworkError(
        kind: .invalidRequest, reason: "the recording has this reply, but was saved without its body")
    }
    let unread = Locked<Data?>(data)
    let stream = error.map { error in
      ByteStream {
        guard let chunk = unread.withLock({ $0.take() }) else { throw error }
        return chunk
      }
    }
    return Reply(statusCode: statusCode, headers: headers, body: stream ?? ByteStream(data), source: .mock)
  }
}

/// The parts of a request that replay compares, independent of the order and escaping of its parameters.
struct NormalizedRequest: Sendable {
  let method: String
  let url: HTTPURL
  private let path: Parameter
  private let query: Parameter
  /// `nil` if it is not known, or differs each time, as a multipart form's boundary does.
  private let body: Parameter?

  init(method: String, url: HTTPURL, body: String?, type: String?) {
    self.method = method
    self.url = url
    path = .array(url.path.pieces(separatedBy: "/").map { .string(PercentEncoding.unescape($0)) })
    query = Self.fields(in: url.query ?? "")
    let type = type.flatMap(MediaType.init)
    self.body = body.flatMap { text in
      if type?.type == "multipart" { return nil }
      if type?.isForm == true { return Self.fields(in: text) }
      return (try? JSONSerialization.jsonObject(with: Data(text.utf8))).flatMap { Parameter($0) }
        ?? .string(text)
    }
  }

  /// The names of the parts in which `sent` differs from this recorded request, most significant first.
  func differences(from sent: NormalizedRequest, comparingBodies: Bool) -> [String] {
    let parts: [(name: String, isSame: Bool)] = [
      ("path", Self.matches(path, sent.path)), ("method", method == sent.method),
      ("origin", url.origin == sent.url.origin), ("query", Self.matches(query, sent.query)),
      ("body", !comparingBodies || body.map { Self.matches($0, sent.body ?? .string("")) } ?? true),
    ]
    return parts.filter { !$0.isSame }.map(\.name)
  }

  /// A recorded value that was masked matches any value.
  private static func matches(_ recorded: Parameter, _ sent: Parameter) -> Bool {
    switch (recorded, sent) {
    case (.string(let text), _) where text.contains(Redaction.mask): true
    case (.array(let left), .array(let right)): left.elementsEqual(right, by: matches)
    case (.object(let left), .object(let right)):
      left.count == right.count
        && left.allSatisfy { name, value in right[name].map { matches(value, $0) } ?? false }
    default: recorded == sent
    }
  }

  private static func fields(in form: String) -> Parameter {
    let pairs = HAR.Pair.pairs(in: form)
    return .object(Dictionary(grouping: pairs, by: \.name).mapValues { .array($0.map { .string($0.value) }) })
  }
}
