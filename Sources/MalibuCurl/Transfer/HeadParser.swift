import Foundation
import MalibuCore

/// Picks the final status line, fields and trailers out of the lines that libcurl reports. It does no I/O.
package struct HeadParser {
  package struct Head {
    package let statusCode: Int
    package let version: String
    package let headers: Headers
    package let contentLength: Int64?
    /// Whether it was chunked and also had a `Content-Length`, which has been removed (RFC 9112 §6.3).
    package let hadTwoFramings: Bool

    /// Whether it came on one of a connection's several streams.
    var isMultiplexed: Bool { version == "HTTP/2" || version == "HTTP/3" }
  }

  /// All the blocks of one reply together, interim ones and trailers included.
  package static let maxSize: Int = 256 << 10
  /// The fields of one block. Merging two sets of headers takes the product of their counts.
  package static let maxFields: Int = 1000

  /// Set by the blank line that ends the final block. libcurl reports success without it.
  package private(set) var head: Head?
  private var status: (code: Int, version: String)?
  private var block = HeaderBlock()
  private var size: Int = 0

  package init() {}

  package var isDone: Bool { head != nil }

  /// The fields that have followed the head, if any have.
  package var trailers: Headers? { head != nil && block.count > 0 ? Headers(block) : nil }

  package mutating func read(_ received: UnsafeBufferPointer<UInt8>) throws {
    size += received.count
    guard size <= Self.maxSize else {
      throw Self.invalid("its headers are larger than \(Self.maxSize) bytes")
    }
    // libcurl 8 also reports a line that was cut, and a lone CR must not pass for the end of the headers.
    guard received.last == UInt8(ascii: "\n") else { return }
    var end = received.count
    while end > 0, received[end - 1] == "\n" || received[end - 1] == "\r" { end -= 1 }
    let line = UnsafeBufferPointer(rebasing: received[..<end])
    guard head == nil else { return try addField(line) }
    guard let (code, version) = status else {
      status = try Self.status(from: line)
      return
    }
    guard line.isEmpty else { return try addField(line) }
    if code >= 200 || code == 101 {
      var headers = Headers(block)
      let isChunked = headers["Transfer-Encoding"]?.equalsIgnoringCase("chunked") ?? false
      let hasTwoFramings = isChunked && headers["Content-Length"] != nil
      if hasTwoFramings { headers["Content-Length"] = nil }
      head = Head(
        statusCode: code, version: version, headers: headers, contentLength: try Self.length(in: headers),
        hadTwoFramings: hasTwoFramings)
    }
    status = nil
    block = HeaderBlock()
  }

  private mutating func addField(_ line: UnsafeBufferPointer<UInt8>) throws {
    guard !line.isEmpty else { return }
    block.append(line: line)
    guard block.count <= Self.maxFields else {
      throw Self.invalid("it has more than \(Self.maxFields) \(head == nil ? "headers" : "trailers")")
    }
  }

  private static func status(from line: UnsafeBufferPointer<UInt8>) throws -> (Int, String) {
    let version = line.prefix { !$0.isBlank }
    let digits = line[version.endIndex...].drop(while: \.isBlank).prefix(while: \.isDigit)
    guard digits.count == 3, digits.first != UInt8(ascii: "0") else { throw invalid("it has no status code") }
    return (digits.reduce(0) { $0 * 10 + Int($1 - 0x30) }, String(decoding: version, as: UTF8.self))
  }

  /// RFC 9112 §6.3: a reply with two ideas of its length cannot be framed safely.
  private static func length(in headers: Headers) throws -> Int64? {
    guard let field = headers["Content-Length"] else { return nil }
    func number(_ text: String) -> Int64? { text.utf8.allSatisfy(\.isDigit) ? Int64(text) : nil }
    var length = number(field)
    if length == nil {
      let stated = Set<Int64?>(field.pieces(separatedBy: ",").map { number($0.withoutBlanks) })
      guard stated.count == 1, let only = stated.first ?? nil else {
        throw invalid("its Content-Length is \(field)")
      }
      length = only
    }
    guard headers["Transfer-Encoding"] == nil else {
      throw invalid("it has both Content-Length and Transfer-Encoding")
    }
    return length
  }

  private static func invalid(_ reason: String) -> NetworkError {
    NetworkError(kind: .invalidResponse, reason: "the reply is not valid HTTP: \(reason)")
  }
}
