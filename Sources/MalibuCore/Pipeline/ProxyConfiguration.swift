import Foundation

/// The way from a client to its servers.
public struct ProxyConfiguration: Sendable, Equatable {
  package enum Route: Sendable, Equatable {
    case environment
    case direct
    /// The server is `nil` if its URL is malformed.
    case server(ProxyServer?, bypassing: [String])
    case unixSocket(URL)
  }

  package let route: Route

  /// Follows `http_proxy`, `https_proxy`, `all_proxy` and `no_proxy`.
  public static let environment = ProxyConfiguration(route: .environment)

  /// Uses no proxy, whatever the environment says.
  public static let direct = ProxyConfiguration(route: .direct)

  /// Uses this proxy, whatever the environment says.
  /// - Parameters:
  ///   - url: An `http`, `https`, `socks5` or `socks5h` URL. With `socks5h` the proxy looks up host names.
  ///   - credential: What the proxy asks for. It wins over one in the URL.
  ///   - hosts: Hosts that are reached directly, with their subdomains, written as in `no_proxy`.
  /// - Returns: The configuration.
  public static func server(
    _ url: some URLStringConvertible, credential: Credential? = nil, bypassing hosts: [String] = []
  ) -> ProxyConfiguration {
    ProxyConfiguration(route: .server(ProxyServer(url.urlString, credential: credential), bypassing: hosts))
  }

  /// Sends every request to this Unix socket. The URL's host is then used only for `Host` and TLS.
  public static func unixSocket(_ file: URL) -> ProxyConfiguration {
    ProxyConfiguration(route: .unixSocket(file))
  }
}
