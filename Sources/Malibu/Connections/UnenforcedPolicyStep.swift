/// Stands in front of a transport that would ignore the client's `addressPolicy`, and lets nothing reach it.
final class UnenforcedPolicyStep: Step {
  private let refusal: NetworkError

  /// Gives `nil` if there is no policy, or the transport enforces it.
  init?(policy: AddressPolicy?, transport: any Transport) {
    guard let policy, !transport.enforces(policy) else { return nil }
    refusal = NetworkError(
      kind: .invalidRequest,
      reason:
        "\(type(of: transport)) does not enforce this client's addressPolicy; use a CurlTransport that is "
        + "created with the same policy, and forward enforces(_:) in a transport that wraps it")
  }

  func handle(_ exchange: Exchange) throws -> Action { throw refusal }
}
