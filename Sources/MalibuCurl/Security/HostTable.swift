import Foundation
import MalibuCore

/// The `resolve` setting, read once: the addresses that stand in for DNS.
struct HostTable {
  private let entries: Result<[String: [String]], NetworkError>

  init(_ setting: [String: [String]]) {
    do {
      entries = .success(try Self.entries(in: setting))
    } catch {
      entries = .failure(error)
    }
  }

  /// The line for `CURLOPT_RESOLVE`, if the host has an entry.
  ///
  /// A bad entry fails every request, since nothing tells which host it was meant for.
  func line(for origin: Origin) throws -> String? {
    try entries.get()[origin.hostIdentity].map {
      "\(origin.host):\(origin.port):\($0.joined(separator: ","))"
    }
  }

  private static func entries(in setting: [String: [String]]) throws(NetworkError) -> [String: [String]] {
    var entries: [String: [String]] = [:]
    for (name, addresses) in setting.sorted(by: { $0.key < $1.key }) {
      func invalid(_ fault: String) -> NetworkError {
        NetworkError(kind: .invalidRequest, reason: "the resolve entry for \(name.debugDescription) \(fault)")
      }
      guard let host = Origin.identity(ofHost: name), address(host) == nil, !host.hasPrefix("[") else {
        throw invalid("is not for a host name, with no scheme or port")
      }
      guard entries[host] == nil else { throw invalid("names the same host as another") }
      guard !addresses.isEmpty else { throw invalid("has no address") }
      for text in addresses {
        guard let address = address(text) else {
          throw invalid("has \(text.debugDescription), which is not an IP address")
        }
        entries[host, default: []].append(address.host)
      }
    }
    return entries
  }

  private static func address(_ text: String) -> AddressPolicy.Address? {
    AddressPolicy.Address(
      text.hasPrefix("[") && text.hasSuffix("]") ? String(text.dropFirst().dropLast()) : text)
  }
}
