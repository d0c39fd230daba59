import Foundation

/// Where a client's files go. Working them out creates nothing.
///
/// Users' stored data is found by these paths, so the way they are made can never change.
struct Folders: Sendable {
  private let directory: URL?
  /// The last part of each folder's path.
  let name: String

  /// Gives `nil` for a client with neither a name nor a base URL, whose files could be anyone's.
  init?(configuration: SessionConfiguration, endpointType: String, baseUrl: String?) {
    let label: String
    let identity: String
    if let name = configuration.name {
      (label, identity) = (name, "name " + name.precomposedStringWithCanonicalMapping)
    } else if let baseUrl, var base = try? HTTPURL(absolute: baseUrl) {
      base = (try? base.appending(resource: "/")) ?? base
      (label, identity) = (endpointType, "type \(endpointType) \(base.origin)\(base.path)")
    } else {
      return nil
    }
    directory = configuration.directory
    name = Self.slug(label) + "-" + SHA256.hex(of: identity).prefix(16)
  }

  /// For what must not be lost.
  var data: URL { folder(variable: "XDG_DATA_HOME", fallback: ".local/share") }

  /// For what can be fetched again.
  var cache: URL {
    folder(variable: "XDG_CACHE_HOME", fallback: ".cache").appendingPathComponent("cache", isDirectory: true)
  }

  private func folder(variable: String, fallback: String) -> URL {
    if let directory { return directory.absoluteURL.appendingPathComponent(name, isDirectory: true) }
    // The XDG specification says to ignore a relative path.
    func path(in variable: String) -> String? {
      Environment.value(of: variable).flatMap { $0.hasPrefix("/") ? $0 : nil }
    }
    let root = path(in: variable) ?? (path(in: "HOME") ?? NSHomeDirectory()) + "/" + fallback
    return URL(
      fileURLWithPath: "\(root)/\(ProcessInfo.processInfo.processName)/malibu/\(name)", isDirectory: true)
  }

  /// Only a hint for people; the hash beside it is what keeps names apart.
  private static func slug(_ label: String) -> String {
    let bytes = label.precomposedStringWithCanonicalMapping.utf8.prefix(40).map {
      $0.isLetter || $0.isDigit ? $0 : UInt8(ascii: "_")
    }
    return String(decoding: bytes, as: UTF8.self)
  }
}
