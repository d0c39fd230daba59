/// What a server's answer means for the stored request that it answers.
public struct DeliveryOutcome: Hashable, Sendable, CustomStringConvertible {
  /// The outcome's name.
  public let description: String

  /// The server has it, so it is removed from the store.
  public static let delivered = DeliveryOutcome(description: "delivered")

  /// It is sent again after a back-off. That uses up one of its attempts, unless the status is 401 or 511.
  public static let retry = DeliveryOutcome(description: "retry")

  /// Sending it again cannot help, so it moves to the failed list.
  public static let fail = DeliveryOutcome(description: "fail")
}

extension DeliveryOutcome {
  /// 4xx statuses that are about the moment or the credentials rather than the request.
  private static let temporary: Set<Int> = [401, 407, 408, 409, 425, 429]

  /// The default table.
  init(_ response: Response) {
    if response.isSuccess || (response.statusCode == 303 && Self.staysAtOrigin(response)) {
      self = .delivered
    } else if response.statusCode == 423, response.request.headers["Tus-Resumable"] != nil {
      // A tus server keeps an upload locked until it notices that the last connection has gone.
      self = .retry
    } else {
      self = Self.isFinalRefusal(response.statusCode) ? .fail : .retry
    }
  }

  static func isFinalRefusal(_ status: Int) -> Bool {
    (400..<500).contains(status) && !temporary.contains(status)
  }

  /// A user who is signed out, of the API or of the network, must not lose their writes to the failed list.
  static func usesAttempt(_ status: Int) -> Bool { status != 401 && status != 511 }

  /// A server points to what it made. A captive portal points to its own login page.
  private static func staysAtOrigin(_ response: Response) -> Bool {
    let address = response.request.address
    return response.headers["Location"].flatMap { try? address.resolving($0) }?.origin == address.origin
  }
}
