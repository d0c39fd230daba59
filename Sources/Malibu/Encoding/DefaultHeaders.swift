import Foundation

/// The headers that every request has unless something sets them.
enum DefaultHeaders {
  static let userAgent: String = {
    let name = ProcessInfo.processInfo.processName.utf8.filter(\.isTokenByte)
    return (name.isEmpty ? "" : String(decoding: name, as: UTF8.self) + " ") + "Malibu/1.0"
  }()

  static let acceptLanguage: String = {
    #if os(Linux)
      // Foundation would load ICU for this, and still not read LANGUAGE.
      let values = ["LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"].compactMap(Environment.value)
      return acceptLanguage(for: values.first?.pieces(separatedBy: ":") ?? [])
    #else
      return acceptLanguage(for: Locale.preferredLanguages)
    #endif
  }()

  /// `de_AT.UTF-8` gives `de-AT, de;q=0.9`.
  static func acceptLanguage(for locales: [String]) -> String {
    var tags: [String] = []
    for locale in locales {
      let tag = locale.cut(at: ".").head.cut(at: "@").head.replacingOccurrences(of: "_", with: "-")
      guard tag.isToken, tag != "C", tag != "POSIX" else { continue }
      for candidate in [tag, tag.cut(at: "-").head] where !tags.contains(candidate) { tags.append(candidate) }
    }
    let ranked = tags.prefix(6).enumerated().map { $0 == 0 ? $1 : "\($1);q=0.\(10 - $0)" }
    return ranked.isEmpty ? "en" : ranked.joined(separator: ", ")
  }
}
