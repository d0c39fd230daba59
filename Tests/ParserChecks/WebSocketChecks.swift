import Foundation
import Malibu
import MalibuCurl

/// What a client makes of a server's bytes, up to the first one that breaks a rule.
package struct DecodedFrames: Equatable {
  package var messages: [WebSocket.Message] = []
  package var controls: [FrameDecoder.Event] = []
  package var violation: WebSocket.CloseCode?

  /// Reads `bytes` in pieces of `size`.
  package init(_ bytes: Data, size: Int = .max, limit: Int = 4096, extension: String? = "permessage-deflate")
  {
    let deflate = `extension`.flatMap(DeflateParameters.init)
    var frames = FrameDecoder(maxMessageSize: limit, allowsCompression: deflate != nil)
    var decoder = MessageDecoder(maxMessageSize: limit, deflate: deflate)
    bytes.withUnsafeBytes { all in
      for start in stride(from: 0, to: all.count, by: size) where violation == nil {
        var input = UnsafeRawBufferPointer(rebasing: all[start...].prefix(size))
        do throws(Violation) {
          while let event = try frames.next(from: &input) {
            guard case .message(let message) = event else {
              controls.append(event)
              continue
            }
            messages.append(try decoder.decode(message))
          }
        } catch {
          violation = error.code
        }
      }
    }
  }
}

extension ParserCheck {
  static let frames = ParserCheck(
    "websocket-frames",
    bytes: [
      Data([0x01, 2, 0x68, 0xC3, 0x89, 1, 0x70, 0x80, 1, 0xA9, 0x82, 126, 0, 2, 1, 2, 0x88, 3, 3, 0xE8, 0x78]
      ),
      Data(
        Frame.frames(
          of: .text(String(repeating: "sea ", count: 60)), deflate: DeflateParameters("permessage-deflate"),
          masked: false
        ).joined() + [0x8A, 0, 0x81, 1, 0x61]),
    ]
  ) { data in
    let whole = DecodedFrames(data)
    for size in [1, 3, 7] {
      try require(DecodedFrames(data, size: size) == whole, "the result is the same however bytes are split")
    }
    let deflate = DeflateParameters("permessage-deflate")
    let again = Data(
      whole.messages.flatMap { Frame.frames(of: $0, deflate: deflate, masked: false) }.joined())
    try require(DecodedFrames(again).messages == whole.messages, "messages read back as they are written")
    return !whole.messages.isEmpty
  }

  static let deflateAnswers = ParserCheck(
    "websocket-extensions",
    samples: [
      #"permessage-deflate; client_max_window_bits="9"; server_no_context_takeover"#, "permessage-deflate",
    ]
  ) { data in
    guard let deflate = DeflateParameters(data.text) else { return false }
    let message = WebSocket.Message.data(Data(repeatElement(data.prefix(100), count: 20).joined()))
    let frames = Data(Frame.frames(of: message, deflate: deflate, masked: false).joined())
    try require(
      DecodedFrames(frames, extension: data.text).messages == [message], "whatever is agreed can be used")
    return true
  }

  static let upgradeReplies = ParserCheck(
    "upgrade-replies",
    samples: [
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 101 Switching\r\nUpgrade: websocket\r\n\r\nframes",
      "HTTP/1.1 403 No\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nno\r\n3\r\nway\r\n0\r\n\r\n",
      "HTTP/1.0 500\nContent-Length: 4\n\noops and more",
    ]
  ) { data in
    func read(size: Int) -> ReplyReader? {
      var reader = ReplyReader()
      for start in stride(from: 0, to: data.count, by: size) {
        guard (try? data.dropFirst(start).prefix(size).withUnsafeBytes { try reader.read($0) }) != nil else {
          return nil
        }
      }
      return reader
    }
    let whole = read(size: .max)
    let split = read(size: 1)
    try require(
      whole?.head?.statusCode == split?.head?.statusCode && whole?.body == split?.body
        && whole?.unread == split?.unread && whole?.isDone == split?.isDone
        && whole?.isWhole == split?.isWhole,
      "the result is the same however bytes are split")
    return whole?.head != nil
  }
}
