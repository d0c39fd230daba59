import Foundation

/// What to show a user, who then approves the sign-in in a browser on any device.
public struct DeviceCode: Sendable {
  /// What the user enters on the page.
  public let userCode: String

  /// The page.
  public let verificationUrl: URL

  /// The page with the code filled in, for a link or a QR code, if the provider has one.
  public let completeUrl: URL?
}

/// The device authorization grant (RFC 8628).
struct DeviceFlow: SignInFlow {
  static let grantType: String = "urn:ietf:params:oauth:grant-type:device_code"
  /// The wait between polls if the server names none (§3.2), and what each `slow_down` adds to it (§3.5).
  private static let step: TimeInterval = 5
  private static let maxBackoff: TimeInterval = 60
  /// For a server that does not say how long its code lasts.
  private static let defaultLifetime: TimeInterval = 1800

  let deviceUrl: String
  let show: @Sendable (DeviceCode) async throws -> Void

  func token(in session: SignInSession) async throws -> Token {
    // Some servers want the id in this form even from a client that sends it in a header.
    let form = ["client_id": session.grant.clientID, "scope": session.grant.scope]
    let offer = try await session.post(form.compactMapValues { $0 }, to: deviceUrl)
    let deviceCode = try offer.require("device_code")
    let expiry = session.clock.instant + (offer.seconds("expires_in") ?? Self.defaultLifetime)
    try await show(DeviceCode(offer))
    let interval = max(1, offer.seconds("interval") ?? Self.step)
    return try await poll(for: deviceCode, every: interval, until: expiry, in: session)
  }

  private func poll(
    for deviceCode: String, every firstInterval: TimeInterval, until expiry: Instant,
    in session: SignInSession
  ) async throws -> Token {
    let clock = session.clock
    var interval = firstInterval
    var wait = interval
    var outage: NetworkError?
    func backOff(after error: NetworkError) {
      outage = error
      wait = max(interval, min(2 * wait, Self.maxBackoff))
      session.log(error)
    }
    while wait < expiry - clock.instant {
      try await clock.sleep(for: wait)
      let reply: TokenReply
      do {
        reply = try await session.post(["grant_type": Self.grantType, "device_code": deviceCode])
      } catch {
        guard let failure = error.asNetworkError, failure.isTransient else { throw error }
        backOff(after: failure)
        continue
      }
      outage = nil
      switch reply.errorCode {
      case "authorization_pending":
        wait = interval
      case "slow_down":
        interval = max(interval + Self.step, reply.seconds("interval") ?? 0)
        wait = interval
      // The second name in each of these cases is Microsoft's.
      case "access_denied", "authorization_declined":
        throw reply.failure(.signInRefused)
      case "expired_token", "code_expired":
        throw reply.failure(.timedOut)
      default:
        guard reply.isOutage else { return try session.grant.token(in: reply) }
        backOff(after: reply.failure(.unacceptableStatusCode))
      }
      let response = reply.response
      wait = max(wait, response.headers.retryAfter(status: response.statusCode, now: clock.now) ?? 0)
    }
    let cause = outage.map { "; the last poll failed: \($0.reason)" } ?? ""
    throw NetworkError(
      kind: .timedOut, reason: "the code was not approved in time\(cause)", underlyingError: outage)
  }
}

extension DeviceCode {
  /// An app prints the code and opens the page, so neither may be something that a terminal or desktop would run.
  fileprivate init(_ offer: TokenReply) throws {
    func invalid(_ reason: String) -> NetworkError {
      NetworkError(kind: .invalidResponse, reason: reason, response: offer.response)
    }
    func page(_ text: String) throws -> URL {
      guard let url = URL(string: text), ["http", "https"].contains(url.scheme?.lowercased()) else {
        throw invalid("the verification URI is not an http or https URL")
      }
      return url
    }
    userCode = try offer.require("user_code")
    guard userCode.rangeOfCharacter(from: .controlCharacters) == nil else {
      throw invalid("the user_code has a control character")
    }
    // Google keeps the name from a draft of the RFC.
    verificationUrl = try page(offer.text("verification_url") ?? offer.require("verification_uri"))
    completeUrl = try offer.text("verification_uri_complete").map(page)
  }
}
