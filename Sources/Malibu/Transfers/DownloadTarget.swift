import Foundation
import MalibuStorage

/// The folder that a download goes to, and its name there if the caller chose one.
struct DownloadTarget {
  private let folder: URL
  private let name: String?
  private let isTemporary: Bool
  /// In the same folder, because a rename cannot cross file systems.
  let partialFile: URL

  init(_ destination: URL?, for source: HTTPURL) throws {
    let location =
      destination?.absoluteURL
      ?? FileManager.default.temporaryDirectory.appendingPathComponent("malibu-\(UUID())", isDirectory: true)
    guard location.isFileURL else {
      throw NetworkError(kind: .invalidRequest, reason: "\(location) is not a file URL")
    }
    let isFolder = location.hasDirectoryPath || access(location.path + "/.", F_OK) == 0
    (folder, name) =
      isFolder ? (location, nil) : (location.deletingLastPathComponent(), location.lastPathComponent)
    isTemporary = destination == nil
    partialFile = folder.appendingPathComponent(
      ".malibu-\(SHA256.hex(of: name ?? source.string).prefix(16)).partial")
    try PrivateFiles.createFolder(folder, mode: isTemporary ? 0o700 : 0o777)
  }

  func file(for response: Response) -> URL {
    folder.appendingPathComponent(name ?? Self.fileName(suggestedBy: response), isDirectory: false)
  }

  func removeIfTemporary() { if isTemporary { rmdir(folder.path) } }

  /// The name in `Content-Disposition` (RFC 6266), or else in the URL, made harmless.
  static func fileName(suggestedBy response: Response) -> String {
    let parameters = FieldSyntax.members(
      of: response.headers.values(for: "Content-Disposition").first ?? "", separatedBy: ";"
    ).map(FieldSyntax.parameter)
    func unescaped(_ text: String) -> String {
      PercentEncoding.bytes(of: text).withUnsafeBufferPointer(String.init(utf8OrLatin1:))
    }
    // It is `charset'language'name`, and servers often leave an apostrophe in the name unescaped.
    let extended = parameters.first { $0.name == "filename*" }?.value?.cut(at: "'")
    let isKnown = ["utf-8", "iso-8859-1"].contains(extended?.head.lowercased())
    let candidates = [
      isKnown ? extended?.tail?.cut(at: "'").tail.map(unescaped) : nil,
      parameters.first { $0.name == "filename" }?.value,
      response.request.address.path.pieces(separatedBy: "/").last.map(unescaped),
    ]
    return candidates.lazy.compactMap { $0.map(harmless) }.first { !$0.isEmpty } ?? "download"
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
