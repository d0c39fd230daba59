import Foundation

/// A whole message as it came, which may still be compressed.
package struct RawMessage: Equatable, Sendable {
  package let isText: Bool
  package let isCompressed: Bool
  package var payload = Data()
}

/// Turns bytes into messages and control frames, however they are split. It does no I/O.
package struct FrameDecoder: Sendable {
  package enum Event: Equatable, Sendable {
    case message(RawMessage)
    case ping(Data)
    case pong(Data)
    case close(Closure)
  }

  /// The frame whose payload is being read.
  private struct Current {
    let opcode: Frame.Opcode
    let isFinal: Bool
    var remaining: Int
    /// Rotated so that its first byte applies to the next byte of the payload.
    var mask: UInt32?
  }

  private let maxMessageSize: Int
  private let allowsCompression: Bool
  private let expectsMask: Bool
  private var header: [UInt8] = []
  private var current: Current?
  private var message: RawMessage?
  private var control = Data()
  private var text = UTF8Validator()

  /// `expectsMask` is for the server's side.
  package init(maxMessageSize: Int, allowsCompression: Bool, expectsMask: Bool = false) {
    self.maxMessageSize = maxMessageSize
    self.allowsCompression = allowsCompression
    self.expectsMask = expectsMask
  }

  /// Takes bytes from the front of `input` until an event is whole, or gives `nil` once all are taken.
  package mutating func next(from input: inout UnsafeRawBufferPointer) throws(Violation) -> Event? {
    while true {
      if current == nil { current = try readHeader(from: &input) }
      guard var frame = current.take() else { return nil }
      let count = min(frame.remaining, input.count)
      try append(UnsafeRawBufferPointer(rebasing: input[..<count]), to: &frame)
      input = UnsafeRawBufferPointer(rebasing: input[count...])
      guard frame.remaining == 0 else {
        current = frame
        return nil
      }
      if let event = try finish(frame) { return event }
    }
  }

  private mutating func readHeader(from input: inout UnsafeRawBufferPointer) throws(Violation) -> Current? {
    var lengthSize: Int { header[1] & 0x7F == 127 ? 8 : header[1] & 0x7F == 126 ? 2 : 0 }
    while header.count < 2 || header.count < 2 + lengthSize + (expectsMask ? 4 : 0) {
      guard let byte = input.first else { return nil }
      header.append(byte)
      input = UnsafeRawBufferPointer(rebasing: input[1...])
    }
    defer { header.removeAll(keepingCapacity: true) }
    let opcode = try checkedOpcode()
    let length =
      lengthSize == 0
      ? UInt64(header[1] & 0x7F) : header[2..<2 + lengthSize].reduce(0) { $0 << 8 | UInt64($1) }
    let isFinal = header[0] & 0x80 != 0
    if opcode.isControl {
      guard isFinal, length <= Frame.maxControlSize else {
        throw Violation("a control frame is fragmented or longer than 125 bytes")
      }
    } else {
      try beginDataFrame(opcode, length: length)
    }
    let mask = expectsMask ? header.suffix(4).reversed().reduce(0) { $0 << 8 | UInt32($1) } : nil
    return Current(opcode: opcode, isFinal: isFinal, remaining: Int(length), mask: mask)
  }

  private func checkedOpcode() throws(Violation) -> Frame.Opcode {
    guard let opcode = Frame.Opcode(rawValue: header[0] & 0x0F) else {
      throw Violation("a frame has the unknown opcode \(header[0] & 0x0F)")
    }
    let mayBeCompressed = allowsCompression && (opcode == .text || opcode == .binary)
    guard header[0] & (mayBeCompressed ? 0x30 : 0x70) == 0 else { throw Violation("a reserved bit is set") }
    guard (header[1] & 0x80 != 0) == expectsMask else {
      throw Violation(expectsMask ? "a client's frame is not masked" : "a server's frame is masked")
    }
    return opcode
  }

  private mutating func beginDataFrame(_ opcode: Frame.Opcode, length: UInt64) throws(Violation) {
    guard (opcode == .continuation) == (message != nil) else {
      throw Violation(message == nil ? "a fragment continues no message" : "a message begins inside another")
    }
    if message == nil { message = RawMessage(isText: opcode == .text, isCompressed: header[0] & 0x40 != 0) }
    // Deflate can make a message that fits somewhat larger.
    let limit = min(maxMessageSize, .max / 2)
    let isCompressed = message?.isCompressed ?? false
    let room = limit + (isCompressed ? limit / 4 + 64 : 0) - (message?.payload.count ?? 0)
    guard length <= room else { throw .tooLarge(limit: maxMessageSize) }
    // A stated length is only a claim, so it earns a bounded reservation.
    if opcode != .continuation, length > 16 << 10 {
      message?.payload.reserveCapacity(min(Int(length), 4 << 20))
    }
  }

  private mutating func append(_ bytes: UnsafeRawBufferPointer, to frame: inout Current) throws(Violation) {
    guard !bytes.isEmpty else { return }
    frame.remaining -= bytes.count
    guard let mask = frame.mask else { return try append(bytes, isControl: frame.opcode.isControl) }
    let unmasked = UnsafeMutableRawBufferPointer.allocate(byteCount: bytes.count, alignment: 8)
    defer { unmasked.deallocate() }
    unmasked.copyMemory(from: bytes)
    Frame.apply(mask: mask, to: unmasked)
    let shift = bytes.count % 4 * 8
    frame.mask = mask >> shift | mask << (32 - shift)
    try append(UnsafeRawBufferPointer(unmasked), isControl: frame.opcode.isControl)
  }

  private mutating func append(_ bytes: UnsafeRawBufferPointer, isControl: Bool) throws(Violation) {
    guard !isControl else { return control.append(bytes.bindMemory(to: UInt8.self)) }
    let isPlainText = message.map { $0.isText && !$0.isCompressed } ?? false
    if isPlainText, !text.accepts(bytes) { throw .notUTF8 }
    message?.payload.append(bytes.bindMemory(to: UInt8.self))
  }

  private mutating func finish(_ frame: Current) throws(Violation) -> Event? {
    switch frame.opcode {
    case .ping: return .ping(exchange(&control, with: Data()))
    case .pong: return .pong(exchange(&control, with: Data()))
    case .close: return .close(try Closure(payload: exchange(&control, with: Data())))
    case .continuation, .text, .binary:
      guard frame.isFinal else { return nil }
      guard text.isAtBoundary else { throw .notUTF8 }
      return message.take().map(Event.message)
    }
  }
}

/// Checks UTF-8 as it arrives, so that a bad byte fails the socket without waiting for the rest of its message.
/// The standard library checks only whole strings.
private struct UTF8Validator {
  private var missing: Int = 0
  /// What the next continuation byte may be (RFC 3629 §4).
  private var allowed: ClosedRange<UInt8> = 0x80...0xBF

  var isAtBoundary: Bool { missing == 0 }

  mutating func accepts(_ bytes: UnsafeRawBufferPointer) -> Bool {
    var index = 0
    while index < bytes.count {
      if missing == 0, index + 8 <= bytes.count,
        bytes.loadUnaligned(fromByteOffset: index, as: UInt64.self) & 0x8080_8080_8080_8080 == 0
      {
        index += 8
      } else {
        guard accepts(bytes[index]) else { return false }
        index += 1
      }
    }
    return true
  }

  private mutating func accepts(_ byte: UInt8) -> Bool {
    guard missing == 0 else {
      defer {
        missing = missing - 1
        allowed = 0x80...0xBF
      }
      return allowed.contains(byte)
    }
    switch byte {
    case ..<0x80: break
    case 0xC2...0xDF: missing = 1
    case 0xE0...0xEF:
      missing = 2
      allowed = (byte == 0xE0 ? 0xA0 : 0x80)...(byte == 0xED ? 0x9F : 0xBF)
    case 0xF0...0xF4:
      missing = 3
      allowed = (byte == 0xF0 ? 0x90 : 0x80)...(byte == 0xF4 ? 0x8F : 0xBF)
    default: return false
    }
    return true
  }
}
