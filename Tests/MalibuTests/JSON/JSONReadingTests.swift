import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct JSONReadingTests {
  private struct Book: Decodable, Equatable {
    let id: Int
  }

  private func decode<Value: Decodable>(_ type: Value.Type, _ json: String) throws -> Value {
    try JSONCoder().decode(type, from: Data(json.utf8))
  }

  private func response(_ json: String) throws -> Response {
    Response(
      request: try PreparedRequest(url: "http://127.0.0.1"), statusCode: 200, headers: [:],
      data: Data(json.utf8))
  }

  @Test(arguments: [
    ("{\"id\":1,\n \"é\":tru}", "line 2, column 6"),
    (#"{"id":1,"x":01}"#, "column 13: a number is malformed"),
    (#"{"id":1,"x":"\q"}"#, "column 13: a string has an invalid escape"), (#"{"id":1,}"#, "column 9"),
    ("{\"id\":1,\"x\":\"a\nb\"}", "line 1, column 15: a string has a line break"),
    (#"{"id":1} x"#, "column 10"),
    (#"{"id":1,"x":["a":1]}"#, "column 17"), (#"{"id":1},{"id":2}"#, "column 9"), (#"{"id":1}]"#, "column 9"),
    (#"{"id":1,"x":"a"#, "column 15: the text ends too soon"), (#"{"id":1,"x":[1"#, "the text ends too soon"),
    ("<p a=\"\n\">", "line 1, column 1: unexpected character"), (#"{"id":1 "x":2}"#, "column 9"),
  ])
  func badSyntaxIsRefusedAnywhereWithItsPlace(json: String, place: String) throws {
    let reply = try response(json)
    for read in [{ _ = try reply.decode(using: Book.self) }, { _ = try reply.toJsonDictionary() }] {
      let error = try #require(throws: NetworkError.self, performing: read)
      #expect(error.kind == .decoding && error.underlyingError is DecodingError)
      #expect(error.reason.contains(place), "\(error.reason)")
    }
  }

  @Test func halfAnEmojiIsTheReplacementCharacter() throws {
    let json = #"{"\udf89":["Nice trip \ud83c","\ud83c\ud83c\udf89\u0041","\\ud83c"]}"#
    let expected = ["\u{FFFD}": ["Nice trip \u{FFFD}", "\u{FFFD}🎉A", #"\ud83c"#]]
    #expect(try response(json).decode(using: [String: [String]].self) == expected)
    #expect(try response(json).toJsonDictionary() as? [String: [String]] == expected)
  }

  @Test func aLargeFractionIsNoInteger() throws {
    #expect(throws: DecodingError.self) { try decode(Int.self, "9007199254740993.5") }
    #expect(try decode(Int.self, "9223372036854775807.0") == .max)
  }

  @Test func aZeroMayHaveAnExponent() throws { #expect(try decode([Double].self, "[0e1,0.00E5]") == [0, 0]) }

  @Test func untypedNumbersKeepTheirDigits() throws {
    let json = try response(#"{"a":-9223372036854775808,"b":18446744073709551615,"c":18446744073709551616}"#)
      .toJsonDictionary()
    #expect(json["a"] as? Int == .min && json["b"] as? UInt64 == .max)
    #expect((json["c"] as? Decimal)?.description == "18446744073709551616")
  }

  @Test func aModelMayKeepItsDecoderAndDecodeSomethingElse() throws {
    struct Later: Decodable {
      let decoder: any Decoder
      let other: Book

      init(from decoder: any Decoder) throws {
        self.decoder = decoder
        other = try JSONCoder().decode(Book.self, from: Data(#"{"id":9}"#.utf8))
      }
    }
    let kept = try decode([Later].self, #"[{"id":1},{"id":2}]"#)
    _ = try decode([Book].self, #"[{"id":3},{"id":4}]"#)
    #expect(try kept.flatMap { [try Book(from: $0.decoder).id, $0.other.id] } == [1, 9, 2, 9])
  }

  @Test func nestingStopsAt512() async throws {
    struct Nest: Decodable {
      let depth: Int

      init(from decoder: any Decoder) throws {
        depth = 1 + (try [String: Nest](from: decoder)["a"]?.depth ?? 0)
      }
    }
    func nested(_ depth: Int) throws -> NetworkPromise {
      let json =
        String(repeating: #"{"a":"#, count: depth - 1) + "{}" + String(repeating: "}", count: depth - 1)
      return Promise(value: try response(json))
    }
    #expect(try await nested(512).decode(using: Nest.self).value.depth == 512)
    #expect(try await failure(of: nested(512).toJsonDictionary()).reason.contains("128 deep"))
    for depth in [513, 200_000] {
      #expect(try await failure(of: nested(depth).decode(using: Nest.self)).reason.contains("512 deep"))
      #expect(try await failure(of: nested(depth).toJsonDictionary()).reason.contains("512 deep"))
    }
  }

  @Test func theDeepestValueIsReadPrintedAndFreedOnASmallStack() async throws {
    let reply = try response(String(repeating: #"{"a":["#, count: 64) + String(repeating: "]}", count: 64))
    let text = try await onThread(stackSize: 512 << 10) { try "\(reply.toJsonDictionary())" }.value
    #expect(text.count { $0 == "a" } == 64)
  }

  /// Each would take minutes if a key or a coding path were searched for from the start.
  @Test func wideObjectsAndManyErrorsAreRead() throws {
    struct Lenient: Decodable {
      let number: Int?

      init(from decoder: any Decoder) { number = try? Int(from: decoder) }
    }
    let members = (0..<50_000).map { #""\#($0)":"a""# }.joined(separator: ",")
    #expect(try decode([Int: Lenient].self, "{\(members)}").values.count { $0.number == nil } == 50_000)
    let key = String(repeating: "k", count: 5_000_000)
    let below = try decode(
      [String: [Lenient]].self, #"{"\#(key)":[\#(String(repeating: "true,", count: 20_000))1]}"#)
    #expect(below[key]?.compactMap(\.number) == [1])
  }
}
