import Foundation

/// What a call, and the links of a chain after it, need from the client that made it.
///
/// It is not the client itself, because a response that is kept must not keep connections open.
package final class ClientContext: Sendable {
  /// For a request that is sent straight to a transport or an authenticator.
  package static let standalone = ClientContext(
    id: nil, decoder: JSONCoder(), clock: SystemClock(), sensitiveHeaders: [], log: { _ in })

  /// The same for as long as the client lives, whatever hooks it is given.
  package let id: UUID?
  package let decoder: any BodyDecoding
  package let clock: any TimeSource
  /// The names in the `sensitiveHeaders` setting, in lower case.
  package let sensitiveHeaders: Set<String>
  /// Recognises those headers, and the names that look secret.
  package let secrets: Redaction
  /// The further names that the client's logger hides at present, in lower case.
  package let namesHiddenInLogs: @Sendable () -> Set<String>
  package let log: @Sendable (any Error) -> Void

  package init(
    id: UUID?, decoder: any BodyDecoding, clock: any TimeSource, sensitiveHeaders: Set<String>,
    namesHiddenInLogs: @escaping @Sendable () -> Set<String> = { [] },
    log: @escaping @Sendable (any Error) -> Void
  ) {
    self.id = id
    self.decoder = decoder
    self.clock = clock
    self.sensitiveHeaders = Set(sensitiveHeaders.map { $0.lowercased() })
    self.namesHiddenInLogs = namesHiddenInLogs
    self.log = log
    secrets = Redaction.standard.alsoHiding(self.sensitiveHeaders)
  }

  package func isSensitive(_ header: String) -> Bool {
    !sensitiveHeaders.isEmpty && sensitiveHeaders.contains(header.lowercased())
  }
}
