import Foundation

/// Turns a body into UTF-8 as it arrives, by the rules of ``TextDecoding`` and however the chunks fall.
///
/// A body that is UTF-8 already passes unchecked, so that its reader can judge each line by itself.
package struct TextTranscoder {
  /// Why the text stops. What came before the bad bytes has been returned.
  package private(set) var failure: TextDecoding.Failure?

  private let label: String?
  private let content: TextDecoding.Content
  private var charset: String?
  /// The first is in use, and the rest are for when it meets bytes that it does not know.
  private var converters: ArraySlice<CharsetConverter> = []
  /// Too little to tell the encoding by, or a part of a character.
  private var held = Data()

  package init(charset label: String?, content: TextDecoding.Content) {
    self.label = label
    self.content = content
  }

  /// The UTF-8 that `chunk` completes. Pass `nil` at the end of the body.
  package mutating func utf8(adding chunk: Data?) -> Data {
    var input = held.isEmpty ? chunk ?? Data() : held + (chunk ?? Data())
    held = Data()
    if charset == nil {
      guard chunk == nil || TextDecoding.showsEncoding(input) else {
        held = input
        return Data()
      }
      let (name, markLength) = TextDecoding.encoding(of: input, label: label, content: content)
      charset = name
      converters = TextDecoding.converters(from: name)[...]
      input = input.dropFirst(markLength)
    }
    return converters.isEmpty ? input : convert(input, isLast: chunk == nil)
  }

  private mutating func convert(_ input: Data, isLast: Bool) -> Data {
    var (rest, output) = (input, Data())
    while let converter = converters.first {
      if converter.convert(&rest, isLast: isLast, into: &output) {
        held = Data(rest)
        return output
      }
      converters.removeFirst()
    }
    failure = TextDecoding.Failure(notValid: charset ?? "")
    return output
  }
}
