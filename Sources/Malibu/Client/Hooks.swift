import Foundation

/// What can be changed on a client after it is created.
struct Hooks: Sendable {
  var mocks: (any MockProviding)?
  var delegate: WeakDelegate
  var beforeEach: (@Sendable (Request) -> Request)?
  var preProcessRequest: (@Sendable (URLRequest) -> URLRequest)?
  var middleware: (@Sendable (Promise<Void>) -> Void)?
  var authenticator: (any Authenticator)?
  var logger: NetworkLogger = Malibu.logger
}
