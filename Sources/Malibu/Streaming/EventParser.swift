import Foundation

/// Makes events of lines, by "Interpreting an event stream" in the WHATWG HTML standard.
struct EventParser: Sendable {
  /// The ID as of the last blank line, so that an event that was cut short is asked for again.
  private(set) var lastID: String?
  /// The wait before reconnecting, in seconds.
  private(set) var retry: TimeInterval = 3

  private var id: String?
  private var type: [UInt8] = []
  private var data: [UInt8] = []

  init(lastID: String?) { (self.lastID, id) = (lastID, lastID) }

  /// Takes a line, and returns the event that it completes.
  mutating func read(_ line: [UInt8]) throws -> ServerSentEvent? {
    guard !line.isEmpty else { return dispatch() }
    let colon = line.firstIndex(of: UInt8(ascii: ":")) ?? line.count
    var value = line[colon...].dropFirst()
    if value.first == UInt8(ascii: " ") { value.removeFirst() }
    switch Self.text(line[..<colon]) {
    case "data":
      guard data.count + value.count <= LineReader.limit else {
        throw NetworkError(kind: .responseTooLarge, reason: "an event is larger than the limit of 16 MiB")
      }
      data += value
      data.append(UInt8(ascii: "\n"))
    case "event": type = Array(value)
    case "id" where !value.contains(0): id = value.isEmpty ? nil : Self.text(value)
    case "retry" where !value.isEmpty && value.allSatisfy(\.isDigit):
      retry = (TimeInterval(Self.text(value)) ?? .infinity) / 1000
    default: break
    }
    return nil
  }

  /// Forgets the event in progress.
  mutating func discardEvent() { (id, type, data) = (lastID, [], []) }

  private mutating func dispatch() -> ServerSentEvent? {
    lastID = id
    defer { discardEvent() }
    guard !data.isEmpty else { return nil }
    return ServerSentEvent(
      data: Self.text(data.dropLast()), type: type.isEmpty ? "message" : Self.text(type[...]), id: id)
  }

  private static func text(_ bytes: ArraySlice<UInt8>) -> String { String(decoding: bytes, as: UTF8.self) }
}
