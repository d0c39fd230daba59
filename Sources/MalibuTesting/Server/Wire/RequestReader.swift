import Foundation
import MalibuCore

/// Reads HTTP/1.1 requests from a connection. It is strict, so that a client's sloppiness shows in its tests.
final class RequestReader {
  struct Malformed: Error {
    let reason: String
  }

  private static let lineLimit: Int = 1 << 20

  private let connection: Connection
  private var buffer = Data()

  init(_ connection: Connection) {
    self.connection = connection
  }

  var hasUnreadBytes: Bool { !buffer.isEmpty }

  func next() throws -> LoopbackServer.Request {
    let start = try line().split(separator: " ", omittingEmptySubsequences: false)
    guard start.count == 3, start[2].hasPrefix("HTTP/1.") else { throw Malformed(reason: "request line") }
    let headers = try fields()
    if headers.lists("100-continue", in: "Expect") {
      try connection.send(Data("HTTP/1.1 100 Continue\r\n\r\n".utf8))
    }
    return LoopbackServer.Request(
      method: String(start[0]), target: String(start[1]), headers: headers,
      body: try body(framedBy: headers), connection: connection.number)
  }

  /// Keeps whatever arrives next. Reading is also how a client's close is noticed while a reply is held back.
  func readAhead(until latch: Latch? = nil, seconds: TimeInterval? = nil) throws {
    buffer.append(try connection.receive(until: latch, seconds: seconds))
  }

  private func fields() throws -> Headers {
    var fields: [Headers.Element] = []
    while true {
      let field = try line().unicodeScalars
      guard !field.isEmpty else { return Headers(fields) }
      guard let colon = field.firstIndex(of: ":") else { throw Malformed(reason: "header") }
      let value = String(field[colon...].dropFirst())
      fields.append((String(field[..<colon]), value.trimmingCharacters(in: [" ", "\t"])))
    }
  }

  private func body(framedBy headers: Headers) throws -> Data {
    guard headers.lists("chunked", in: "Transfer-Encoding") else {
      return try bytes(size(headers["Content-Length"] ?? "0", radix: 10))
    }
    var body = Data()
    while true {
      let count = try size(line().prefix { $0 != ";" }, radix: 16)
      guard count > 0 else { break }
      body.append(try bytes(count))
      guard try line().isEmpty else { throw Malformed(reason: "chunk") }
    }
    _ = try fields()
    return body
  }

  private func size(_ text: some StringProtocol, radix: Int) throws -> Int {
    guard let size = Int(text, radix: radix), size >= 0 else { throw Malformed(reason: "length") }
    return size
  }

  private func line() throws -> String {
    while true {
      if let end = buffer.firstIndex(of: UInt8(ascii: "\n")) {
        let line = try bytes(end - buffer.startIndex + 1).dropLast()
        guard line.last == UInt8(ascii: "\r") else { throw Malformed(reason: "line ending") }
        return String(decoding: line.dropLast(), as: UTF8.self)
      }
      guard buffer.count < Self.lineLimit else { throw Malformed(reason: "line, which is too long") }
      try readAhead()
    }
  }

  private func bytes(_ count: Int) throws -> Data {
    while buffer.count < count { try readAhead() }
    // Both halves are copied, since a slice of Data keeps the whole buffer and its indices.
    defer { buffer = Data(buffer.dropFirst(count)) }
    return Data(buffer.prefix(count))
  }
}
