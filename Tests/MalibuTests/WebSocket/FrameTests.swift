import Foundation
import Malibu
import ParserChecks
import Testing

/// The frame codec and permessage-deflate, with no sockets.
@Suite struct FrameTests {
  /// Fails unless every way of splitting the bytes gives the same.
  private func decode(_ bytes: [UInt8], limit: Int = 1 << 20, extension: String? = nil) -> DecodedFrames {
    let whole = DecodedFrames(Data(bytes), limit: limit, extension: `extension`)
    for size in [1, 2, 5] {
      #expect(DecodedFrames(Data(bytes), size: size, limit: limit, extension: `extension`) == whole)
    }
    return whole
  }

  @Test(arguments: [0, 1, 125, 126, 65_535, 65_536, 65_537, 131_072], [nil, "permessage-deflate"])
  func aMessageOfAnyLengthReadsBack(length: Int, extension: String?) {
    let message = WebSocket.Message.data(Data((0..<length).map { UInt8($0 % 251) }))
    let frames = Frame.frames(
      of: message, deflate: `extension`.flatMap(DeflateParameters.init), masked: false)
    #expect(decode(Array(frames.joined()), extension: `extension`).messages == [message])
  }

  @Test func aControlFrameMayComeInsideACharacter() {
    let decoded = decode([0x01, 1, 0xC3, 0x89, 1, 7, 0x00, 0, 0x80, 1, 0xA9])
    #expect(decoded.messages == [.text("é")] && decoded.controls == [.ping(Data([7]))])
  }

  @Test func aByteOrderMarkIsPartOfTheText() {
    guard case .text(let text) = decode([0x81, 4, 0xEF, 0xBB, 0xBF, 0x61]).messages.first else {
      Issue.record("There is no text.")
      return
    }
    #expect(Array(text.utf8) == [0xEF, 0xBB, 0xBF, 0x61])
  }

  @Test(
    arguments: [
      ([0x83, 0], 1002), ([0xC1, 0], 1002), ([0xA1, 0], 1002), ([0x81, 0x80], 1002), ([0x80, 0], 1002),
      ([0x09, 0], 1002), ([0x89, 126, 0, 126], 1002), ([0x01, 0, 0x81, 0], 1002), ([0x88, 1, 3], 1002),
      ([0x88, 2, 3, 0xED], 1002), ([0x88, 3, 3, 0xE8, 0xFF], 1007), ([0x81, 1, 0xC3], 1007),
      ([0x01, 9, 0xED, 0xA0], 1007), ([0x82, 127, 0xFF, 0, 0, 0, 0, 0, 0, 0], 1009),
    ] as [([UInt8], Int)])
  func aBrokenRuleHasItsCloseCode(bytes: [UInt8], code: Int) {
    let decoded = decode([0x81, 1, 0x61] + bytes)
    #expect(decoded.messages == [.text("a")] && decoded.violation?.rawValue == code)
  }

  @Test func theLimitHoldsAcrossFragments() {
    #expect(decode([0x02, 2, 1, 2, 0x80, 2, 3, 4], limit: 4).messages == [.data(Data([1, 2, 3, 4]))])
    #expect(decode([0x02, 2, 1, 2, 0x80, 3], limit: 4).violation == .messageTooBig)
  }

  @Test(arguments: [10_000, 9_999]) func theLimitHoldsWhileInflating(limit: Int) {
    let deflate = DeflateParameters("permessage-deflate")
    let bytes = Array(Frame.frames(of: .data(Data(count: 10_000)), deflate: deflate, masked: false).joined())
    #expect(bytes.count < 100)
    let violation = decode(bytes, limit: limit, extension: "permessage-deflate").violation
    #expect(violation == (limit == 10_000 ? nil : .messageTooBig))
  }

  /// "Hello" in an ordinary block, and in a final one with and without its padding; then a reference back to it.
  @Test(
    arguments: [
      [0xF2, 0x48, 0xCD, 0xC9, 0xC9, 0x07, 0x00], [0xF3, 0x48, 0xCD, 0xC9, 0xC9, 0x07, 0x00, 0x00],
      [0xF3, 0x48, 0xCD, 0xC9, 0xC9, 0x07, 0x00],
    ] as [[UInt8]])
  func theWindowIsKeptOnlyIfThatWasAgreed(hello: [UInt8]) {
    let bytes = [0xC1, UInt8(hello.count)] + hello + [0xC1, 5, 0xF2, 0x00, 0x11, 0x00, 0x00]
    #expect(decode(bytes, extension: "permessage-deflate").messages == [.text("Hello"), .text("Hello")])
    let forgetful = decode(bytes, extension: "permessage-deflate; server_no_context_takeover")
    #expect(forgetful.messages == [.text("Hello")] && forgetful.violation == .invalidData)
  }

  @Test func anEightBitWindowGetsPlainMessages() {
    let deflate = DeflateParameters("permessage-deflate; client_max_window_bits=8")
    #expect(deflate != nil)
    #expect(Frame.frames(of: .data(Data(count: 1000)), deflate: deflate).map(\.first) == [0x82])
  }

  @Test(arguments: [
    "x-webkit-deflate-frame", "permessage-deflate; client_max_window_bits", "permessage-deflate; other",
    "permessage-deflate; server_max_window_bits=16", "permessage-deflate; client_no_context_takeover=1",
    "permessage-deflate; server_no_context_takeover; server_no_context_takeover",
  ])
  func anAnswerThatWasNotOfferedIsRefused(answer: String) { #expect(DeflateParameters(answer) == nil) }

  @Test func eachFrameHasItsOwnMask() {
    let masks = (0..<50).map { _ in Frame.control(.ping)[2...] }
    #expect(masks.allSatisfy { $0.count == 4 } && Set(masks).count > 45)
  }
}
