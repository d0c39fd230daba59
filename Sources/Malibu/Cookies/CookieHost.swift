import Foundation

/// A canonical host name or IP address, with the domain matching that cookies need.
struct CookieHost {
  let name: String

  init(_ name: String) { self.name = name }

  /// Whether the host is an IP address. No top-level domain is numeric, so a numeric last label means IPv4.
  var isAddress: Bool {
    if name.utf8.first == UInt8(ascii: "[") { return true }
    return name.utf8.last?.isDigit == true && name.utf8.reversed().prefix { $0 != "." }.allSatisfy(\.isDigit)
  }

  /// The host and its parent domains, longest first. An IP address has no parents.
  var domains: [String] {
    isAddress ? [name] : Array(sequence(first: name) { $0.cut(at: ".").tail }.prefix { !$0.isEmpty })
  }

  /// Domain matching (RFC 6265bis §5.1.3).
  func isWithin(_ domain: String) -> Bool { name == domain || (name.hasSuffix("." + domain) && !isAddress) }
}

/// The domains, such as `co.uk`, below which unrelated owners register names, as libpsl lists them.
///
/// libcurl depends on libpsl but its headers are a separate package, so its functions are looked up at run
/// time. `Sendable` is unchecked because the list is a C pointer; it is immutable and never freed.
struct PublicSuffixList: @unchecked Sendable {
  private typealias Latest = @convention(c) (UnsafePointer<CChar>?) -> OpaquePointer?
  private typealias IsPublicSuffix = @convention(c) (OpaquePointer, UnsafePointer<CChar>) -> Int32

  /// The newer of libpsl's built-in list and the distribution's, loaded on first use. `nil` without libpsl.
  static let system = PublicSuffixList(library: "libpsl.so.5")

  private let list: OpaquePointer
  private let isPublicSuffix: IsPublicSuffix

  init?(library name: String) {
    guard let library = dlopen(name, RTLD_NOW), let latest = dlsym(library, "psl_latest"),
      let isPublicSuffix = dlsym(library, "psl_is_public_suffix"),
      let list = unsafeBitCast(latest, to: Latest.self)(nil)
    else { return nil }
    self.list = list
    self.isPublicSuffix = unsafeBitCast(isPublicSuffix, to: IsPublicSuffix.self)
  }

  /// Whether a domain, in lower-case ASCII, is a public suffix.
  func contains(_ domain: String) -> Bool {
    // libpsl does not recognise "co.uk." with its final dot.
    isPublicSuffix(list, domain.hasSuffix(".") ? String(domain.dropLast()) : domain) != 0
  }
}
