import Foundation
import MalibuCore

/// The pins of each host. A mistake in them refuses requests, and never leaves a host unpinned.
struct Pins {
  private static let prefix: String = "sha256//"

  private var lists: [String: Result<[String], NetworkError>] = [:]
  /// A key that names no host could have been meant for any.
  private var strayKey: String?

  init(_ pins: [String: [String]]) {
    for (key, list) in pins {
      guard let host = Origin.identity(ofHost: key) else {
        strayKey = key
        continue
      }
      lists[host] = (lists[host] ?? .success([])).flatMap { earlier in
        Self.checked(list, for: host).map { earlier + $0 }
      }
    }
  }

  /// The value of libcurl's option, or `nil` if the host has no pins.
  func option(for origin: Origin) throws -> String? {
    if let strayKey {
      throw NetworkError(
        kind: .tls,
        reason: "the key \(strayKey.debugDescription) in tls.pins must be a host, with no scheme, port or *")
    }
    guard !lists.isEmpty, let list = try lists[origin.hostIdentity]?.get() else { return nil }
    // libcurl would ignore the pins.
    guard origin.isSecure else {
      throw NetworkError(kind: .tls, reason: "\(origin.host) has pins, so plain HTTP to it is refused")
    }
    return list.joined(separator: ";")
  }

  private static func checked(_ list: [String], for host: String) -> Result<[String], NetworkError> {
    guard !list.isEmpty else {
      return .failure(NetworkError(kind: .tls, reason: "the list of pins for \(host) is empty"))
    }
    guard let bad = list.first(where: { !isWellFormed($0) }) else { return .success(list) }
    return .failure(
      NetworkError(
        kind: .tls,
        reason: "the pin \(bad.debugDescription) for \(host) is not \(prefix) and 32 bytes in Base64"))
  }

  /// libcurl compares pins as text, and takes one without the prefix for the name of a file.
  private static func isWellFormed(_ pin: String) -> Bool {
    guard let hash = Data(base64Encoded: String(pin.dropFirst(prefix.count))) else { return false }
    return hash.count == 32 && pin == prefix + hash.base64EncodedString()
  }
}

extension Origin {
  /// The host without a final dot, which a certificate does not tell apart.
  var hostIdentity: String { Self.withoutFinalDots(host) }

  /// The ``hostIdentity`` of a host as a person writes it, or `nil` if it is not a host.
  static func identity(ofHost text: String) -> String? {
    (canonical(host: text) ?? canonical(host: "[\(text)]")).flatMap {
      $0.hasPrefix(".") ? nil : withoutFinalDots($0)
    }
  }

  private static func withoutFinalDots(_ host: String) -> String {
    guard host.hasSuffix(".") else { return host }
    let name = String(host.reversed().drop { $0 == "." }.reversed())
    // Without its dot, a name such as `127.1.` is an address.
    return canonical(host: name) ?? name
  }
}
