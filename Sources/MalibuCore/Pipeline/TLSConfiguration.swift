import Foundation

/// Whom a client trusts over HTTPS. Verification of the certificate and the host name cannot be turned off.
public struct TLSConfiguration: Sendable, Equatable {
  /// A PEM file, or a folder prepared by `openssl rehash`, whose certificates replace the system's roots.
  public var trustedCertificates: URL?

  /// Creates a configuration that trusts the system's roots.
  public init() {}
}
