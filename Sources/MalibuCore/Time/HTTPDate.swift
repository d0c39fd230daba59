import Foundation

/// The three date formats of RFC 9110 §5.6.7, read in any letter case.
package enum HTTPDate {
  private static let months: [String] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
  ]

  /// Reads a date. `now` decides the century of a two-digit year.
  package static func parse(_ text: String, now: Date) -> Date? {
    let words = text.lowercased().withoutBlanks.pieces(separatedBy: " ")
    guard let weekday = words.first, weekday.utf8.count >= 3 else { return nil }
    let rest = Array(words.dropFirst())
    if !weekday.hasSuffix(",") {
      // Sun Nov  6 08:49:37 1994
      let fields = rest.filter { !$0.isEmpty }
      guard fields.count == 4 else { return nil }
      let day = number(fields[1], digits: 1...2)
      return date(year: number(fields[3], digits: 4...4), month: fields[0], day: day, time: fields[2])
    }
    guard rest.last == "gmt" else { return nil }
    if rest.count == 5 {
      // Sun, 06 Nov 1994 08:49:37 GMT
      let day = number(rest[0], digits: 2...2)
      return date(year: number(rest[2], digits: 4...4), month: rest[1], day: day, time: rest[3])
    }
    // Sunday, 06-Nov-94 08:49:37 GMT
    let parts = rest[0].pieces(separatedBy: "-")
    guard rest.count == 3, parts.count == 3, let short = number(parts[2], digits: 2...2) else {
      return nil
    }
    let latest = 1970 + 50 + Int(min(max(0, now.timeIntervalSince1970), 1e12) / 31_556_952)
    let day = number(parts[0], digits: 2...2)
    return date(year: latest - (latest - short) % 100, month: parts[1], day: day, time: rest[1])
  }

  /// The month, from 1, whose English name starts with the first three letters of `name`.
  package static func month(named name: String) -> Int? {
    months.firstIndex { $0.utf8.equalsIgnoringCase(name.utf8.prefix(3)) }.map { $0 + 1 }
  }

  /// The moment in UTC, or `nil` if the calendar has no such day or time.
  package static func date(year: Int, month: Int, day: Int, hour: Int, minute: Int, second: Int) -> Date? {
    guard hour < 24, minute < 60, second <= 60 else { return nil }
    var parts = tm()
    (parts.tm_year, parts.tm_mon, parts.tm_mday) = (Int32(year - 1900), Int32(month - 1), Int32(day))
    let midnight = timegm(&parts)
    // timegm turns 30 February into a day in March.
    guard parts.tm_mday == day else { return nil }
    return Date(timeIntervalSince1970: TimeInterval(midnight + hour * 3600 + minute * 60 + second))
  }

  private static func date(year: Int?, month name: String, day: Int?, time: String) -> Date? {
    let pieces = time.pieces(separatedBy: ":")
    let clock = pieces.compactMap { number($0, digits: 2...2) }
    guard let year, let day, name.utf8.count == 3, let month = month(named: name), pieces.count == 3,
      clock.count == 3
    else { return nil }
    return date(year: year, month: month, day: day, hour: clock[0], minute: clock[1], second: clock[2])
  }

  private static func number(_ text: String, digits: ClosedRange<Int>) -> Int? {
    digits.contains(text.utf8.count) && text.utf8.allSatisfy(\.isDigit) ? Int(text) : nil
  }
}
