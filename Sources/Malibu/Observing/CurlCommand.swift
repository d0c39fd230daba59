import Foundation

extension PreparedRequest {
  /// A command for a POSIX shell that sends this request with `curl`.
  ///
  ///     print(response.request.curlCommand())
  ///
  /// - Parameter redaction: What is hidden in the URL, the headers, and a JSON, XML, form or multipart
  ///   body. Pass `.off` for a command that runs as it is.
  /// - Returns: The command.
  public func curlCommand(hiding redaction: Redaction = .standard) -> String {
    let redaction = self.redaction(extending: redaction)
    var words = ["curl", "--globoff"]
    if method == .head {
      words.append("--head")
    } else if method != .get || body != nil {
      words += ["--request", Shell.quoted(method.rawValue)]
    }
    if headers["Accept-Encoding"] != nil, decompresses { words.append("--compressed") }
    for (name, value) in redaction.apply(to: headers) {
      words += ["--header", Shell.quoted(value.isEmpty ? "\(name);" : "\(name): \(value)")]
    }
    var feeders: [String] = []
    let masker = BodyMasker(redaction: redaction)
    // The command does its own compressing, so that the body can be read and its secrets hidden.
    let filter = body?.isCompressed ?? false ? ["gzip", "|"] : []
    if let data = body?.uncompressed.data.map({ masker.masking($0, of: headers.mediaType) }) {
      switch Shell.printable(data).map(Shell.quoted) {
      case let text? where filter.isEmpty: words += ["--data-raw", text]
      case let text?: feeders = ["printf %s " + text]
      case nil: feeders = [Shell.command(writing: .bytes(data))]
      }
    } else if case .segments(let segments, _) = body?.uncompressed.source {
      feeders = masker.masking(segments, of: headers.mediaType).map(Shell.command)
    }
    if !feeders.isEmpty {
      words =
        ["{", feeders.joined(separator: "; ") + ";", "}", "|"] + filter + words + ["--data-binary", "@-"]
    }
    return (words + [Shell.quoted(redaction.apply(toURL: address.string))]).joined(separator: " ")
  }
}

private enum Shell {
  static func quoted(_ text: String) -> String {
    "'" + text.pieces(separatedBy: "'").joined(separator: "'\\''") + "'"
  }

  static func printable(_ data: Data) -> String? {
    data.contains { $0 < 0x20 || $0 == 0x7F } ? nil : String(validating: data, as: UTF8.self)
  }

  /// An argument cannot hold NUL, so bytes go through `printf` as octal escapes.
  static func command(writing segment: BodySegment) -> String {
    switch segment {
    case .file(let url): return "cat " + quoted(url.path)
    case .fileRange(let url, let range):
      return "tail -c +\(range.lowerBound + 1) \(quoted(url.path)) | head -c \(range.count)"
    case .bytes(let data):
      let format = data.map { byte in
        byte.isLetter || byte.isDigit || " :;=/.,\"".utf8.contains(byte)
          ? String(Unicode.Scalar(byte)) : "\\" + String(Int(byte) + 0o1000, radix: 8).dropFirst()
      }
      return "printf " + quoted(format.joined())
    }
  }
}
