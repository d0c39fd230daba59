import Foundation

/// Describes the requests that a mock answers. What is left out may be anything.
///
///     RequestMatcher(method: .get, path: "books/*", parameters: ["page": 1], isAuthenticated: true)
public struct RequestMatcher: Sendable, Equatable {
  /// A request as matchers look at it.
  struct Subject {
    let request: PreparedRequest
    /// The parameters of the query and the body, flattened as in a form.
    var fields: [String: [String]]
  }

  /// The parts of a request that a matcher wants exact values in.
  struct Parts: Hashable {
    var hasOrigin: Bool
    /// Positions in the path from its end, since the base URL before it is not known yet.
    var segments: [Int]
    var fields: [String]
    var headers: [String]
    var hasBody: Bool
  }

  /// What is in some ``Parts``. A request that matches has the same values as its matcher.
  struct Values: Hashable {
    var origin: Origin?
    var segments: [String?]
    var fields: [[String]?]
    var headers: [String?]
    /// As text, because `Data` hashes only its first 80 bytes.
    var body: String?
  }

  private let method: Request.Method?
  private let path: String?
  private var hasWildcards: Bool = true
  private var fields: [String: [String]]
  private let headers: Headers
  private let isAuthenticated: Bool?
  private var body: Data?

  /// Creates a matcher.
  /// - Parameters:
  ///   - method: The method.
  ///   - path: A path below the client's base URL, or an absolute URL. A `*` stands for any one segment.
  ///   - parameters: Values that the query, the form or the JSON body must have, among any others.
  ///   - headers: Values that the request must have once it is signed, among any others.
  ///   - isAuthenticated: Whether it must have an `Authorization` header, or must not.
  public init(
    method: Request.Method? = nil, path: String? = nil, parameters: [String: Any] = [:],
    headers: [String: String] = [:],
    isAuthenticated: Bool? = nil
  ) {
    let parts = path?.cut(at: "#").head.cut(at: "?")
    self.method = method
    self.path = parts.map { String($0.head.trimmingPrefix("/")) }
    self.headers = Headers(headers)
    self.isAuthenticated = isAuthenticated
    fields = Self.fields(in: parts?.tail).merging(Self.fields(of: Parameter.members(from: parameters))) { $1 }
  }

  init(_ request: Request) {
    self.init(
      method: request.method, path: request.resource,
      parameters: request.parameters.merging(request.query) { $1 })
    hasWildcards = false
    body = Self.body(of: request)
    fields.merge(Self.fields(of: request.queryModel)) { $1 }
  }

  /// How much it asks of a request.
  var demands: Int {
    let segments = path.map { $0.pieces(separatedBy: "/").contains("*") && hasWildcards ? 1 : 2 } ?? 0
    return segments + fields.count + headers.count
      + [method != nil, isAuthenticated != nil, body != nil].count { $0 }
  }

  /// Where a ``MockRegistry`` keeps it.
  var indexKey: (parts: Parts, values: Values) {
    let isAbsolute = path.map(HTTPURL.isAbsolute) ?? false
    let url = path.flatMap { path in
      try? isAbsolute
        ? HTTPURL(absolute: path) : HTTPURL(absolute: "http://localhost/").appending(resource: path)
    }
    let segments = (url?.path.pieces(separatedBy: "/") ?? []).reversed().enumerated()
      .filter { !$0.element.isEmpty && !(hasWildcards && $0.element == "*") }
    let parts = Parts(
      hasOrigin: isAbsolute, segments: segments.map(\.offset), fields: fields.keys.sorted(),
      headers: headers.map { $0.name.lowercased() }.sorted(), hasBody: body != nil)
    let values = Values(
      origin: isAbsolute ? url?.origin : nil, segments: segments.map { PercentEncoding.unescape($0.element) },
      fields: parts.fields.map { fields[$0] }, headers: parts.headers.map { headers[$0] },
      body: body?.base64EncodedString())
    return (parts, values)
  }

  /// What keeps the request from matching, in words and with secrets hidden.
  func differences(from subject: Subject) -> [String] {
    let request = subject.request
    func difference(_ kind: String, _ name: String, _ found: String?, _ wanted: String) -> String {
      if request.redaction(extending: .standard).hides(name) {
        return "the \(kind) \(name) \(found == nil ? "is missing" : "differs")"
      }
      return "the \(kind) \(name) is \(found?.debugDescription ?? "missing"), not \(wanted.debugDescription)"
    }
    var found: [String] = []
    if let method, method != request.method { found.append("the method is \(request.method), not \(method)") }
    if path != nil, !matchesPath(of: request) {
      found.append("the path is \(request.address.path), not \(url(for: request)?.path ?? path ?? "")")
    }
    for (name, values) in fields.sorted(by: { $0.key < $1.key }) where subject.fields[name] != values {
      found.append(
        difference(
          "parameter", name, subject.fields[name]?.joined(separator: ","), values.joined(separator: ",")))
    }
    for (name, value) in headers where request.headers[name] != value {
      found.append(difference("header", name, request.headers[name], value))
    }
    if let isAuthenticated, isAuthenticated != (request.headers["Authorization"] != nil) {
      found.append("the request is \(isAuthenticated ? "not " : "")authenticated")
    }
    if let body, body != request.call.flatMap({ Self.body(of: $0.request) }) {
      found.append("the body differs")
    }
    return found
  }

  /// The number of edits between the two paths, which finds a typo.
  func distance(toPathOf subject: Subject) -> Int {
    let wanted = Array((url(for: subject.request)?.path ?? "").utf8.prefix(500))
    return Array(subject.request.address.path.utf8.prefix(500)).difference(from: wanted).count
  }

  private func url(for request: PreparedRequest) -> HTTPURL? {
    guard let path else { return nil }
    if HTTPURL.isAbsolute(path) { return try? HTTPURL(absolute: path) }
    return try? (request.call?.site?.base ?? request.address.resolving("/")).appending(resource: path)
  }

  private func matchesPath(of request: PreparedRequest) -> Bool {
    guard let wanted = url(for: request), wanted.origin == request.address.origin else {
      return false
    }
    return wanted.path.pieces(separatedBy: "/").elementsEqual(request.address.path.pieces(separatedBy: "/")) {
      PercentEncoding.unescape($0) == PercentEncoding.unescape($1)
        || (hasWildcards && $0 == "*" && !$1.isEmpty)
    }
  }

  fileprivate static func body(of request: Request) -> Data? {
    switch request.body?.content {
    case .data(let data): data
    case .file(let url): Data(url.path.utf8)
    case .fileRange(let url, let range): Data("\(url.path) \(range)".utf8)
    case .resumable(let upload): Data(upload.url.path.utf8)
    case .encodable(let model): try? JSONCoder().encode(model)
    default: nil
    }
  }

  fileprivate static func fields(of model: (any Encodable)?) -> [String: [String]] {
    guard let model, case .object(let members)? = try? Parameter(json: JSONCoder().encode(model)) else {
      return [:]
    }
    return fields(of: members)
  }

  fileprivate static func fields(of members: [String: Parameter]) -> [String: [String]] {
    FormURLEncoder().fields(of: members).reduce(into: [:]) {
      $0[$1.name, default: []].append(String(decoding: $1.value, as: UTF8.self))
    }
  }

  fileprivate static func fields(in form: String?) -> [String: [String]] {
    (form?.pieces(separatedBy: "&") ?? []).filter { !$0.isEmpty }.reduce(into: [:]) { fields, pair in
      let (name, value) = pair.cut(at: "=")
      fields[PercentEncoding.unescape(name), default: []].append(PercentEncoding.unescape(value ?? ""))
    }
  }
}

extension RequestMatcher.Subject {
  func values(of parts: RequestMatcher.Parts) -> RequestMatcher.Values {
    let segments = request.address.path.pieces(separatedBy: "/")
    let body = parts.hasBody ? request.call.flatMap { RequestMatcher.body(of: $0.request) } : nil
    return RequestMatcher.Values(
      origin: parts.hasOrigin ? request.address.origin : nil,
      segments: parts.segments.map { segments.dropLast($0).last.map(PercentEncoding.unescape) },
      fields: parts.fields.map { fields[$0] }, headers: parts.headers.map { request.headers[$0] },
      body: body?.base64EncodedString())
  }

  /// Itself, and if its dates were sent in another format, itself with them in RFC 3339 as a matcher has them.
  var readings: [Self] {
    guard let declared = request.call?.request else { return [self] }
    var sources = [declared.parameterTree, declared.queryTree].map(RequestMatcher.fields(of:))
    sources.append(RequestMatcher.fields(of: declared.queryModel))
    if case .encodable(let model) = declared.body?.content {
      sources.append(RequestMatcher.fields(of: model))
    }
    var respelled = self
    for (name, values) in sources.joined() where values.contains(where: RFC3339.isDate) {
      // A hook may have changed a date that is sent as it was given.
      let isSentAsGiven = fields[name]?.contains(where: RFC3339.isDate) ?? false
      if !isSentAsGiven { respelled.fields[name] = values }
    }
    return respelled.fields == fields ? [self] : [self, respelled]
  }

  /// Parameters are read both as they were given and as they are sent, since an encoder may respell them.
  init(_ request: PreparedRequest) {
    var sources = [RequestMatcher.fields(in: request.address.query)]
    if let data = request.body?.uncompressed.data, let type = request.headers.mediaType {
      if type.subtype == "x-www-form-urlencoded" {
        sources.append(RequestMatcher.fields(in: String(decoding: data, as: UTF8.self)))
      }
      if type.isJSON, case .object(let members)? = try? Parameter(json: data) {
        sources.append(RequestMatcher.fields(of: members))
      }
    }
    if let declared = request.call?.request {
      sources +=
        [declared.parameterTree, declared.queryTree].map(RequestMatcher.fields(of:)) + [
          RequestMatcher.fields(of: declared.queryModel)
        ]
    }
    self.init(request: request, fields: sources.reduce(into: [:]) { $0.merge($1) { first, _ in first } })
  }
}

extension RequestMatcher: CustomStringConvertible {
  /// The method and the path.
  public var description: String {
    "\(method?.rawValue ?? "any method") \(path.map(Redaction.standard.apply(toURL:)) ?? "at any path")"
  }
}
