import CMalibuCurl
import Foundation
import MalibuCore

/// A client's way to its servers, read once and applied to each hop.
///
/// libcurl is never left to read the environment: it would let `no_proxy` overrule a proxy that was set in
/// code, and it quotes a malformed proxy URL, password included, in its error message.
struct Routing {
  private typealias Choice = Result<ProxyServer, NetworkError>

  private var plain: Choice?
  private var secure: Choice?
  private var bypassed = BypassList("")
  private var socketPath: String?
  private let addressPolicy: AddressPolicy?
  private let hosts: HostTable

  init(_ settings: CurlSettings) {
    addressPolicy = settings.addressPolicy
    hosts = HostTable(settings.resolve)
    switch settings.proxy.route {
    case .direct:
      break
    case .unixSocket(let file):
      socketPath = file.path
    case .server(let server, let hosts):
      plain = Self.choice(server, from: "the proxy's URL")
      secure = plain
      bypassed = BypassList(hosts.joined(separator: ","))
    case .environment:
      // Not HTTP_PROXY, which under CGI holds a header that the remote caller chose.
      plain = Self.choice(fromFirstOf: ["http_proxy", "all_proxy", "ALL_PROXY"])
      secure = Self.choice(fromFirstOf: ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"])
      bypassed = BypassList(Environment.value(of: "no_proxy") ?? Environment.value(of: "NO_PROXY") ?? "")
    }
  }

  func apply(to easy: Easy, for origin: Origin, tls: TLSPolicy) throws {
    let resolved = try hosts.line(for: origin)
    let choice = bypassed.contains(origin) ? nil : origin.isSecure ? secure : plain
    if socketPath == nil, choice == nil {
      easy.addressPolicy = addressPolicy
      if let resolved { try easy.resolve(by: resolved) }
    } else {
      try checkDetour(to: origin, isResolved: resolved != nil)
    }
    if let socketPath { try connect(easy, toSocketAt: socketPath) }
    guard let proxy = try choice?.get() else { return try easy.set(CURLOPT_PROXY, "") }
    easy.detour = "the proxy \(proxy.authority)"
    // This fails in a libcurl without HTTPS proxies, before that can quote the URL.
    easy.hasSecureProxy = proxy.scheme == "https"
    if easy.hasSecureProxy { try tls.apply(toProxyOf: easy) }
    let userInfo = proxy.credential.map {
      PercentEncoding.escape($0.username.utf8) + ":" + PercentEncoding.escape($0.password.utf8) + "@"
    }
    try easy.set(CURLOPT_PROXY, "\(proxy.scheme)://\(userInfo ?? "")\(proxy.authority)")
    try easy.set(CURLOPT_NOPROXY, "")
  }

  /// Behind a proxy or a Unix socket, the server's address can be neither seen nor chosen.
  private func checkDetour(to origin: Origin, isResolved: Bool) throws {
    let detour = socketPath == nil ? "a proxy" : "a Unix socket"
    guard addressPolicy?.allowsProxies ?? true else {
      throw NetworkError(kind: .addressRefused, underlyingError: AddressPolicy.HiddenAddress(by: detour))
    }
    guard !isResolved else {
      throw NetworkError(
        kind: .invalidRequest,
        reason:
          "\(detour) would ignore the resolve entry for \(origin.host); set proxy to .direct, or bypass it")
    }
  }

  /// libcurl reports a path that is too long as a host that was not found.
  private func connect(_ easy: Easy, toSocketAt path: String) throws {
    let room = MemoryLayout.size(ofValue: sockaddr_un().sun_path) - 1
    guard (1...room).contains(path.utf8.count) else {
      throw NetworkError(kind: .unreachable, reason: "a Unix socket's path must have 1 to \(room) bytes")
    }
    try easy.set(CURLOPT_UNIX_SOCKET_PATH, path)
    easy.detour = "the Unix socket \(path)"
  }

  private static func choice(fromFirstOf variables: [String]) -> Choice? {
    variables.lazy.compactMap { name in
      Environment.value(of: name).map { choice(ProxyServer($0), from: name) }
    }
    .first
  }

  private static func choice(_ server: ProxyServer?, from source: String) -> Choice {
    let reason = "\(source) is not an http, https or SOCKS URL with a valid host and port"
    return server.map { .success($0) } ?? .failure(NetworkError(kind: .unreachable, reason: reason))
  }
}
