/// What the offline store needs of its client.
protocol Courier: AnyObject, Sendable {
  /// The method and URL, for an error.
  func subject(of request: Request) -> String

  /// The request in a form that means the same in another process. It throws if it could never be sent.
  func storable(_ request: Request) throws -> Request

  /// Takes a request through middleware and the queue. Once it has its slot, `wrapper` runs there and
  /// decides whether to make the exchange.
  func send(_ request: Request, as role: CourierRole, within wrapper: @escaping CourierWrapper)
    -> NetworkPromise
}

typealias CourierWrapper =
  @Sendable (_ exchange: @Sendable () async throws -> Response) async throws -> Response

struct CourierRole: Sendable {
  var isReplay: Bool
  /// What the client knew about the call and could not store, for as long as its caller waits.
  var context: (any Sendable)?
}
