import Foundation

/// The name that a server gives a file.
package enum SuggestedFileName {
  /// The name in `Content-Disposition` (RFC 6266), or else in the URL, made harmless.
  package static func name(in headers: Headers, from address: HTTPURL) -> String {
    let parameters = FieldSyntax.members(
      of: headers.values(for: "Content-Disposition").first ?? "", separatedBy: ";"
    ).map(FieldSyntax.parameter)
    let candidates = [
      parameters.first { $0.name == "filename*" }?.value.flatMap(extended),
      parameters.first { $0.name == "filename" }?.value.map(plain),
      address.path.pieces(separatedBy: "/").last.map {
        PercentEncoding.bytes(of: $0).withUnsafeBufferPointer(String.init(utf8OrLatin1:))
      },
    ]
    return candidates.lazy.compactMap { $0.map(harmless) }.first { !$0.isEmpty } ?? "download"
  }

  /// Reads `charset'language'name` (RFC 8187). Servers often leave an apostrophe in the name unescaped.
  private static func extended(_ value: String) -> String? {
    let (charset, rest) = value.cut(at: "'")
    guard let name = rest?.cut(at: "'").tail else { return nil }
    return try? TextDecoder.text(of: Data(PercentEncoding.bytes(of: name)), charset: charset)
  }

  /// The standard has no escapes here, but browsers undo those that spell UTF-8, and servers rely on it.
  private static func plain(_ value: String) -> String {
    String(validating: PercentEncoding.bytes(of: value), as: UTF8.self) ?? value
  }

  /// One path component that is not hidden, has no control characters, and fits any file system.
  private static func harmless(_ name: String) -> String {
    let last = name.unicodeScalars.split { $0 == "/" || $0 == "\\" }.last ?? "".unicodeScalars[...]
    let visible = last.filter {
      $0.properties.generalCategory != .control && !$0.properties.isBidiControl
    }
    // The end is kept, since the extension is there.
    var kept = visible.suffix(200)
    while kept.reduce(0, { $0 + $1.utf8.count }) > 200 { kept.removeFirst() }
    return String(String.UnicodeScalarView(kept.drop { $0 == "." || $0 == " " || $0 == "~" }))
  }
}
