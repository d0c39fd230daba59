import Foundation

/// What can be changed on a client after it is created.
struct Hooks: Sendable {
  var mocks: (any MockSource)?
  var delegate: WeakDelegate
  var beforeEach: (@Sendable (Request) -> Request)?
  var preProcessRequest: (@Sendable (URLRequest) -> URLRequest)?
  var middleware: (@Sendable (Promise<Void>) -> Void)?
  var authorization: String?
  var logger: NetworkLogger = Malibu.logger
}

/// A request as a caller gave it to a client.
struct Order: Sendable {
  var request: Request
  var mock: Mock?
  var progress: ProgressReporter?
  /// Whether it is a stored request that is being delivered.
  var isReplay: Bool = false
  /// Whether the reply's body is read as it arrives.
  var isStreamed: Bool = false

  /// Whether the caller's promise is the outbox's, rather than that of this one attempt.
  var isInOutbox: Bool { request.storePolicy != .unspecified && !isStreamed }
}
