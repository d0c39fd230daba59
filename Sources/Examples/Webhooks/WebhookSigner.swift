import CMalibuCrypto
import Foundation
import Malibu

/// Adds the headers of the Standard Webhooks specification.
///
/// As a network interceptor it runs for each try and after every wait, so the timestamp is always fresh.
struct WebhookSigner: Interceptor {
  struct CannotSign: Error {}

  /// The entry of `delivery.metadata` that has the subscriber's id.
  static let subscriberKey: String = "subscriber"

  let secret: @Sendable (String) async throws -> Data

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    // The idempotency key is the same in every try, so the subscriber can drop a repeat by it.
    guard let subscriber = request.deliveryMetadata[Self.subscriberKey],
      let id = request.headers["Idempotency-Key"], let body = request.body?.data
    else { throw CannotSign() }
    let key = try await secret(subscriber)
    let timestamp = String(Int(Date().timeIntervalSince1970))
    let signature = try hmacSHA256(of: Data("\(id).\(timestamp).".utf8) + body, key: key)
    var signed = request
    signed.headers["webhook-id"] = id
    signed.headers["webhook-timestamp"] = timestamp
    signed.headers["webhook-signature"] = "v1," + signature.base64EncodedString()
    return try await next.send(signed)
  }

  /// This calls libcrypto. With swift-crypto it is `HMAC<SHA256>.authenticationCode(for:using:)`.
  private func hmacSHA256(of message: Data, key: Data) throws -> Data {
    var code = [UInt8](repeating: 0, count: 32)
    let result = EVP_Q_mac(
      nil, "HMAC", nil, "SHA256", nil, Array(key), key.count, Array(message), message.count, &code, 32, nil)
    guard result != nil else { throw CannotSign() }
    return Data(code)
  }
}
