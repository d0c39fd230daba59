import Foundation

/// An http or https URL, checked and escaped, exactly as it goes on the wire.
///
/// Foundation's `URL` is slow to build for each request, and one stray space makes it escape existing
/// escapes a second time.
@usableFromInline
package struct HTTPURL: Hashable, Sendable {
  package let origin: Origin
  /// The unescaped `user:password`, if the URL had one. It is never part of ``string``.
  package var userInfo: String?
  /// Escaped, and starting with a slash.
  package private(set) var path: String
  /// Escaped.
  package private(set) var query: String?

  package var string: String {
    var text = ""
    text.reserveCapacity(origin.description.utf8.count + path.utf8.count + (query?.utf8.count ?? 0) + 1)
    text += origin.description
    text += path
    if let query {
      text += "?"
      text += query
    }
    return text
  }

  /// Lends ``string`` as a C string, which for a usual length allocates nothing.
  package func withCString<Output>(_ body: (UnsafePointer<UInt8>?) throws -> Output) rethrows -> Output {
    let size = origin.description.utf8.count + path.utf8.count + (query?.utf8.count ?? 0) + 2
    return try withUnsafeTemporaryAllocation(of: UInt8.self, capacity: size) { buffer in
      var end = 0
      func append(_ text: String) {
        var text = text
        end = text.withUTF8 { buffer[end...].initialize(fromContentsOf: $0) }
      }
      append(origin.description)
      append(path)
      if let query {
        append("?")
        append(query)
      }
      append("\0")
      return try body(buffer.baseAddress)
    }
  }

  package var target: String { query.map { path + "?" + $0 } ?? path }

  /// Every character of ``string`` is legal by RFC 3986, so the fallback is only there to avoid a trap.
  package var url: URL { URL(string: string) ?? URL(fileURLWithPath: "/") }

  /// Spaces and control characters at either end are dropped, as browsers drop them from a pasted URL.
  package init(absolute given: String) throws {
    let text = Self.trimmed(given)
    guard let scheme = Self.scheme(of: text), Self.isAbsolute(text) else {
      throw NetworkError(kind: .invalidRequest, reason: "the URL does not start with http:// or https://")
    }
    guard scheme == "http" || scheme == "https" else {
      throw NetworkError(kind: .invalidRequest, reason: "the scheme is \(scheme), not http or https")
    }
    let rest = text.utf8.dropFirst(scheme.utf8.count + "://".utf8.count)
    let authority = rest.prefix { $0 != "/" && $0 != "?" && $0 != "#" }
    let at = authority.lastIndex(of: UInt8(ascii: "@"))
    let host = String(decoding: at.map { authority[$0...].dropFirst() } ?? authority, as: UTF8.self)
    guard let origin = Origin(isSecure: scheme == "https", authority: host) else {
      throw NetworkError(kind: .invalidRequest, reason: "the URL has no valid host and port")
    }
    self.origin = origin
    userInfo = at.map { PercentEncoding.unescape(String(decoding: authority[..<$0], as: UTF8.self)) }
    let target = String(decoding: rest[authority.endIndex...], as: UTF8.self)
    let (path, query) = try Self.pathAndQuery(of: target)
    self.path = Self.removingDotSegments(from: path)
    self.query = query
  }

  /// Reads the same, but is spared reading the origin, which is most of the work, if the text starts with `guess`.
  package init(absolute given: String, probablyAt guess: Origin?) throws {
    guard let guess, let target = Self.target(in: Self.trimmed(given), after: guess) else {
      try self.init(absolute: given)
      return
    }
    let (path, query) = try Self.pathAndQuery(of: target)
    let plainPath = Self.mayHaveDotSegment(path) ? Self.removingDotSegments(from: path) : path
    self.init(origin: guess, path: plainPath, query: query)
  }

  private init(origin: Origin, path: String, query: String?) {
    self.origin = origin
    self.path = path
    self.query = query
  }

  /// Whether `text` starts with a scheme and `//`. A resource such as `books:search` does not.
  package static func isAbsolute(_ text: String) -> Bool {
    let bytes = text.utf8.drop(while: isPadding)
    return (bytes.first?.isLetter ?? false) && bytes.drop(while: isSchemeByte).starts(with: "://".utf8)
  }

  /// `text` with http or https in place of a ws or wss scheme, which name the same origin (RFC 6455 §4.1).
  package static func replacingWebSocketScheme(in text: String) -> String {
    let url = trimmed(text)
    return isAbsolute(url) && ["ws", "wss"].contains(scheme(of: url)) ? "http" + url.dropFirst(2) : text
  }

  /// This base URL with `resource` below its path, and the queries of both.
  package func appending(resource: String) throws -> HTTPURL {
    let (tail, query) = try Self.pathAndQuery(of: resource)
    var joined = self
    if !tail.isEmpty {
      let slashes = [path.utf8.last, tail.utf8.first].count { $0 == UInt8(ascii: "/") }
      joined.path += slashes == 0 ? "/" + tail : slashes == 1 ? tail : String(tail.dropFirst())
    }
    if Self.mayHaveDotSegment(tail) {
      // An identifier of ".." would otherwise climb out of the base, and servers undo escaping first.
      guard !tail.pieces(separatedBy: "/").contains(where: { Self.dots(in: $0) == 2 }) else {
        throw NetworkError(
          kind: .invalidRequest, reason: "a \"..\" segment would leave the base URL; use an absolute URL")
      }
      joined.path = Self.removingDotSegments(from: joined.path)
    }
    joined.append(query: query)
    return joined
  }

  /// Where a reference such as a `Location` leads from here (RFC 3986 §5.2).
  package func resolving(_ reference: String) throws -> HTTPURL {
    if Self.scheme(of: reference) != nil { return try HTTPURL(absolute: reference) }
    if reference.hasPrefix("//") {
      return try HTTPURL(absolute: (origin.isSecure ? "https:" : "http:") + reference)
    }
    let (tail, query) = try Self.pathAndQuery(of: reference)
    var target = self
    target.query = tail.isEmpty ? query ?? self.query : query
    guard !tail.isEmpty else { return target }
    let folder = path.pieces(separatedBy: "/").dropLast().joined(separator: "/") + "/"
    target.path = Self.removingDotSegments(from: tail.hasPrefix("/") ? tail : folder + tail)
    return target
  }

  /// Whether `other` is at this URL's path or below it.
  package func encloses(_ other: HTTPURL) -> Bool {
    origin == other.origin && (other.path + "/").hasPrefix(path.hasSuffix("/") ? path : path + "/")
  }

  /// Adds escaped `name=value` pairs after any that are there.
  package mutating func append(query pairs: String?) {
    guard let pairs, !pairs.isEmpty else { return }
    query = query.map { $0.isEmpty ? pairs : $0 + "&" + pairs } ?? pairs
  }

  /// Removes the escaped `name=value` pairs that `isUnwanted` picks.
  package mutating func removeQueryPairs(where isUnwanted: (String) -> Bool) {
    guard let pairs = query?.pieces(separatedBy: "&"), pairs.contains(where: isUnwanted) else { return }
    query = nil
    append(query: pairs.filter { !isUnwanted($0) }.joined(separator: "&"))
  }

  /// The rest of `text`, if that has nothing but `origin` before the slash that starts its path.
  private static func target(in text: String, after origin: Origin) -> String? {
    var text = text
    var prefix = origin.description
    return text.withUTF8 { bytes in
      prefix.withUTF8 { prefix in
        guard bytes.count > prefix.count, bytes[prefix.count] == "/", bytes.starts(with: prefix) else {
          return nil
        }
        return String(decoding: UnsafeBufferPointer(rebasing: bytes[prefix.count...]), as: UTF8.self)
      }
    }
  }

  private static func isPadding(_ byte: UInt8) -> Bool { byte <= 0x20 }

  static func trimmed(_ text: String) -> String {
    var bytes = text.utf8.drop(while: isPadding)
    while bytes.last.map(isPadding) ?? false { bytes = bytes.dropLast() }
    return bytes.count == text.utf8.count ? text : String(decoding: bytes, as: UTF8.self)
  }

  private static func isSchemeByte(_ byte: UInt8) -> Bool {
    byte.isLetter || byte.isDigit || byte == "+" || byte == "-" || byte == "."
  }

  private static func scheme(of text: String) -> String? {
    let name = text.utf8.prefix(while: isSchemeByte)
    guard name.first?.isLetter ?? false, text.utf8[name.endIndex...].first == UInt8(ascii: ":") else {
      return nil
    }
    return String(decoding: name, as: UTF8.self).lowercased()
  }

  private static func pathAndQuery(of reference: String) throws -> (String, String?) {
    if reference.utf8.allSatisfy({ PercentEncoding.isUnreserved($0) || $0 == "/" }) {
      return (reference, nil)
    }
    try PathSegment.check(reference)
    let (path, query) = reference.cut(at: "#").head.cut(at: "?")
    return (PercentEncoding.repair(path), query.map(PercentEncoding.repair))
  }

  private static func mayHaveDotSegment(_ path: String) -> Bool {
    var previous = UInt8(ascii: "/")
    return path.utf8.contains { byte in
      defer { previous = byte }
      return previous == "/" && (byte == "." || byte == "%")
    }
  }

  /// 1 for ".", 2 for "..", however they are escaped; otherwise 0.
  private static func dots(in segment: String) -> Int {
    guard segment.utf8.count <= 6 else { return 0 }
    let plain = PercentEncoding.unescape(segment)
    return plain == "." ? 1 : plain == ".." ? 2 : 0
  }

  /// RFC 3986 §5.2.4, for a path that is empty or starts with a slash.
  private static func removingDotSegments(from path: String) -> String {
    let segments = path.pieces(separatedBy: "/").dropFirst()
    var kept: [String] = []
    for segment in segments {
      switch dots(in: segment) {
      case 0: kept.append(segment)
      case 2: _ = kept.popLast()
      default: break
      }
    }
    if let last = segments.last, dots(in: last) > 0 { kept.append("") }
    return "/" + kept.joined(separator: "/")
  }
}
