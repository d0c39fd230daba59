import Foundation
import Malibu

extension ParserCheck {
  static let headers = ParserCheck(
    "headers",
    samples: [
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5, 5\r\nVary: a\r\n\tb\r\nvary:\"c,\\\"\"\r\n\r\n",
      "HTTP/1.1 200 OK\r\nA: b\rc\r\t\n\r\n",
      "HTTP/2 204\nEmpty:\nÉ: é\n\n",
    ]
  ) { data in
    try require(
      FieldSyntax.unquoted(FieldSyntax.quoted(data.text)).utf8.elementsEqual(data.text.utf8),
      "quoting can be undone")
    guard let head = head(of: data) else { return false }
    try require(
      (100...999).contains(head.statusCode) && head.contentLength ?? 0 >= 0, "the numbers are in range")
    let copy = Headers(Array(head.headers))
    for (name, value) in head.headers where name.isToken {
      try require(head.headers.values(for: name.uppercased()).contains(value), "a field is found by its name")
      try require(head.headers[name] == copy[name], "bytes and strings give the same value")
      try require(!head.headers.members(of: name).contains(""), "no member is empty")
    }
    return true
  }

  static let mediaTypes = ParserCheck(
    "media-types", samples: [#"Application/LD+JSON; a=b; charset="utf\-8;""#, "*/*;q=0.1"]
  ) { data in
    guard let type = MediaType(data.text) else { return false }
    let charset = type.parameter("charset")
    let again = MediaType(
      "\(type.type)/\(type.subtype)" + (charset.map { ";charset=" + FieldSyntax.quoted($0) } ?? ""))
    try require(
      type.allows(again) && again?.parameter("charset") == charset, "a type reads back as it is written")
    return true
  }

  static let contentTypes = ParserCheck(
    "content-types", samples: [#"text/html;charset="a,b", */*, text/html, x"#]
  ) { data in
    guard let type = MediaType.extracted(from: data.text) else { return false }
    let again = MediaType.extracted(from: "other/\(type.subtype)x;charset=x, " + data.text)
    try require(!type.isWildcard && type.allows(again), "the last type counts")
    return true
  }

  static let fileNames = ParserCheck(
    "file-names",
    samples: [#"attachment; filename="..%2Fr%C3%A9.pdf""#, "inline; filename*=utf8'en'%2E%5Ca%00"]
  ) { data in
    let name = SuggestedFileName.name(
      in: ["Content-Disposition": data.text], from: try HTTPURL(absolute: "https://library.example/"))
    try require(
      (1...200).contains(name.utf8.count) && name.utf8.first != UInt8(ascii: ".")
        && !name.utf8.contains { $0 == "/" || $0 < 0x20 }, "a name is one visible path component")
    return name != "download"
  }

  static let bypassLists = ParserCheck(
    "bypass-lists", samples: ["*.a.test:81, .b.test 10.0.0.0/8,[fd00::1]:80,fc00::/7", "library.example"]
  ) { data in
    for host in ["library.example", "10.0.0.1", "[fd00::1]"] {
      let origin = try HTTPURL(absolute: "http://" + host).origin
      try require(BypassList(data.text + "," + host).contains(origin), "no entry hides another")
    }
    return true
  }

  static let byteEscapes = ParserCheck("byte-escapes", samples: ["a=é\u{10FEE9}"]) { data in
    let text = ByteEscapes.text(for: data)
    try require(ByteEscapes.bytes(ifAnyIn: text) ?? Array(text.utf8) == Array(data), "bytes read back")
    return true
  }

  static let dates = ParserCheck(
    "dates",
    samples: ["Sun, 06 Nov 1994 08:49:37 GMT", "Tuesday, 29-Feb-00 23:59:60 GMT", "Sun Nov  6 08:49:37 1994"]
  ) { data in
    guard let date = HTTPDate.parse(data.text) else { return false }
    var seconds = Int(date.timeIntervalSince1970)
    var parts = tm()
    gmtime_r(&seconds, &parts)
    guard parts.tm_year + 1900 <= 9999 else { return false }
    let month = "JanFebMarAprMayJunJulAugSepOctNovDec".dropFirst(3 * Int(parts.tm_mon)).prefix(3)
    let written = String(
      format: "Sun, %02d \(month) %04d %02d:%02d:%02d GMT", parts.tm_mday, parts.tm_year + 1900,
      parts.tm_hour, parts.tm_min, parts.tm_sec)
    try require(HTTPDate.parse(written) == date, "a date reads back as it is written")
    return true
  }

  static let cacheControl = ParserCheck(
    "cache-control",
    samples: [#"max-age=60, no-cache="a, b", max-stale"#, #"MAX-AGE="99999999999999999999",no-store"#]
  ) { data in
    let control = CacheControl(["Cache-Control": data.text])
    let shouted = CacheControl([
      "cache-control": " , " + Data(data.map { $0.isLetter ? $0 & ~0x20 : $0 }).text
    ])
    try require(
      control.seconds("max-age") == shouted.seconds("max-age"), "case and empty members do not count")
    try require(
      CacheControl(Headers([("Cache-Control", data.text), ("Cache-Control", "no-store")])).has("no-store"),
      "nothing hides another line")
    guard let age = control.seconds("max-age") else { return false }
    try require((0...0x8000_0000).contains(age), "seconds are in range")
    return true
  }

  static let links = ParserCheck(
    "links", samples: [#"</a?b=1,2>; rel="next last"; title="x\"y", <//c>;rel=prev;anchor"#]
  ) { data in
    let links = WebLink.links(in: data.text)
    let written = links.map { link in
      "<\(link.target)>" + link.parameters.map { ";\($0)=\(FieldSyntax.quoted($1))" }.joined()
    }
    try require(
      WebLink.links(in: written.joined(separator: ", ")) == links, "links read back as they are written")
    return !links.isEmpty
  }

  static let urls = ParserCheck(
    "urls",
    samples: [
      "https://u:p@Bücher.example:8443/a/../b%2F c?token=é#f", "http://[::1%25lo]/", "//0x7f.1", "../a?b",
    ]
  ) { data in
    _ = Redaction.standard.apply(toURL: data.text)
    let base = try HTTPURL(absolute: "https://library.example/v1/a")
    if let below = try? base.appending(resource: data.text) {
      try require(base.encloses(below), "a resource stays below its base")
    }
    guard let url = try? base.resolving(data.text) else { return false }
    try require(url.string.utf8.allSatisfy { (0x21...0x7E).contains($0) }, "a URL is visible ASCII")
    try require(
      try HTTPURL(absolute: url.string).string == url.string && !url.url.isFileURL,
      "a URL reads back as it is written")
    return true
  }

  /// The head at the start of `data`, given to the parser a line at a time as libcurl does.
  static func head(of data: Data) -> HeadParser.Head? {
    var parser = HeadParser()
    for line in data.split(separator: 10, omittingEmptySubsequences: false) where !parser.isDone {
      guard (try? (Array(line) + [10]).withUnsafeBufferPointer { try parser.read($0) }) != nil else {
        return nil
      }
    }
    return parser.head
  }
}
