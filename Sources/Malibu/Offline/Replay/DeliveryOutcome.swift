/// What a server's answer means for the stored request that it answers.
enum DeliveryOutcome: Equatable {
  case delivered
  /// Sending it again cannot help.
  case refused
  case tryLater(isCounted: Bool)

  /// 4xx statuses that are about the moment or the credentials rather than the request.
  private static let temporary: Set<Int> = [401, 407, 408, 409, 425, 429]

  init(_ response: Response) {
    switch response.statusCode {
    case _ where response.isSuccess: self = .delivered
    case 303 where Self.staysAtOrigin(response): self = .delivered
    case 400..<500 where !Self.temporary.contains(response.statusCode): self = .refused
    // A user who is logged out for a month must not lose their writes to the failed list.
    default: self = .tryLater(isCounted: response.statusCode != 401)
    }
  }

  /// A server points to what it made. A captive portal points to its own login page.
  private static func staysAtOrigin(_ response: Response) -> Bool {
    let address = response.request.address
    return response.headers["Location"].flatMap { try? address.resolving($0) }?.origin == address.origin
  }
}
