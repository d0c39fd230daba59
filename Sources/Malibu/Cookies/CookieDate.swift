import Foundation

/// The forgiving dates of RFC 6265bis §5.1.1: a time, a day, a month and a year, in any order, among anything.
enum CookieDate {
  private typealias Token = ArraySlice<UInt8>

  static func parse(_ text: String) -> Date? {
    var time: [Int]?
    var day: Int?
    var month: Int?
    var year: Int?
    for token in Array(text.utf8).split(whereSeparator: isDelimiter) {
      if time == nil, let found = self.time(in: token) {
        time = found
      } else if day == nil, let found = number(starting: token, digits: 1...2) {
        day = found
      } else if month == nil, let found = HTTPDate.month(named: String(decoding: token, as: UTF8.self)) {
        month = found
      } else if year == nil, let found = number(starting: token, digits: 2...4) {
        year = found + (found < 70 ? 2000 : found < 100 ? 1900 : 0)
      }
    }
    guard let time, let day, let month, let year, year >= 1601, time[2] < 60 else { return nil }
    return HTTPDate.date(year: year, month: month, day: day, hour: time[0], minute: time[1], second: time[2])
  }

  private static func isDelimiter(_ byte: UInt8) -> Bool {
    byte == 0x09 || ((0x20...0x7E).contains(byte) && !byte.isLetter && !byte.isDigit && byte != ":")
  }

  private static func time(in token: Token) -> [Int]? {
    let fields = token.split(maxSplits: 2, omittingEmptySubsequences: false) { $0 == ":" }
    let numbers = fields.compactMap { number(starting: $0, digits: 1...2) }
    return numbers.count == 3 && fields.dropLast().joined().allSatisfy(\.isDigit) ? numbers : nil
  }

  private static func number(starting token: Token, digits: ClosedRange<Int>) -> Int? {
    let run = token.prefix(while: \.isDigit)
    return digits.contains(run.count) ? Int(String(decoding: run, as: UTF8.self)) : nil
  }
}
