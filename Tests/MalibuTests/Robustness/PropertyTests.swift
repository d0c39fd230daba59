import Foundation
import Malibu
import ParserChecks
import Testing

@Suite struct PropertyTests {
  /// What parsers most often get wrong.
  private static let splinters =
    [
      "\"", "\\", ",", ";", "=", " ", "\t", "\r", "\n", "\0", "%", "-", "0", "9", "99999999999999999999", "é",
      "\u{301}", "\u{FEFF}",
    ]
    .map { Array($0.utf8) } + [[0xFF], [0xC3]]

  @Test(arguments: ParserCheck.all) func holdsForChangedSamples(check: ParserCheck) async throws {
    for sample in check.samples { _ = try await check.run(sample) }
    var random = SeededGenerator(seed: 9)
    var tested = 0
    for round in 0..<300 {
      var bytes = Array(check.samples[round % check.samples.count])
      for _ in 0...round % 3 {
        let start = Int.random(in: 0...bytes.count, using: &random)
        let end = min(bytes.count, start + Int.random(in: 0...2, using: &random))
        let digit = [UInt8.random(in: 0x30...0x39, using: &random)]
        bytes[start..<end] = ArraySlice(
          [[], digit, Self.splinters.randomElement(using: &random) ?? []][round / 3 % 3])
      }
      do {
        if try await check.run(Data(bytes)) { tested += 1 }
      } catch {
        Issue.record("\(error) The input was \(String(decoding: bytes, as: UTF8.self).debugDescription).")
      }
    }
    #expect(tested >= 5, "Too few inputs were valid for the property to mean anything.")
  }
}
