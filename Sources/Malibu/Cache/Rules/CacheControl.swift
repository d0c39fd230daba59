import Foundation

/// The directives of a request's or a reply's `Cache-Control` (RFC 9111 §5.2).
package struct CacheControl: Sendable {
  private let directives: [(name: String, value: String?)]

  package init(_ headers: Headers) {
    directives = headers.members(of: "Cache-Control").map(FieldSyntax.parameter)
  }

  /// §5.4: `Pragma` counts only in a request, and only without `Cache-Control`.
  package init(ofRequest headers: Headers) {
    let stated = headers.members(of: "Cache-Control")
    directives =
      (stated.isEmpty ? headers.members(of: "Pragma").filter { $0.equalsIgnoringCase("no-cache") } : stated)
      .map(FieldSyntax.parameter)
  }

  package func has(_ name: String) -> Bool { directives.contains { $0.name == name } }

  /// §4.2.1: the value of the first directive with this name. An invalid number is read as 0, which is safe.
  package func seconds(_ name: String) -> TimeInterval? {
    directives.first { $0.name == name }.map { $0.value.flatMap(Self.deltaSeconds) ?? 0 }
  }

  /// §5.2.1.2: `max-stale` without a value accepts any staleness.
  package var maxStale: TimeInterval? {
    directives.first { $0.name == "max-stale" }.map {
      $0.value == nil ? .infinity : seconds("max-stale") ?? 0
    }
  }

  /// §5.2.2.4: `no-cache` with no field names.
  package var needsValidation: Bool {
    directives.contains { $0.name == "no-cache" && ($0.value ?? "").isEmpty }
  }

  /// §5.2.2.4: the fields that `no-cache` names, which must not be served again.
  package var uncachedFields: [String] {
    directives.filter { $0.name == "no-cache" }.flatMap { FieldSyntax.members(of: $0.value ?? "") }
  }

  /// §1.2.2: digits only, and at most 2^31.
  static func deltaSeconds(_ text: String) -> TimeInterval? {
    guard !text.isEmpty, text.utf8.allSatisfy(\.isDigit) else { return nil }
    return TimeInterval(min(Int64(text) ?? .max, 1 << 31))
  }
}
