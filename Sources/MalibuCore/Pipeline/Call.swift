import Foundation
import MalibuPromise
import Synchronization

/// One thing that a caller asked for, and all that the client knows about it beyond the bytes that it sends.
///
/// Its facts never change. Where `beforeEach` or encoding finds others, the rest of the work has a revision of it.
///
/// Every `Response` keeps its call, so a call must not hold the client, its transport or a promise.
@usableFromInline
package final class Call: Sendable {
  /// Where the reply's body goes.
  package enum Destination: Sendable {
    case memory(limit: Int)
    case stream
    /// A stream whose caller has chosen the statuses that it may have.
    indirect case streamAccepting(@Sendable (Int) -> Bool)
    /// `source` is the request before `beforeEach`. Its URL names the partial file, so that a hook which
    /// adds a fresh signature to each URL does not prevent resuming.
    indirect case file(URL?, source: Request)
    /// The connection becomes a WebSocket, for which these subprotocols are offered.
    case socket(protocols: [String])
  }

  /// Where the client was pointed when it encoded the request. Calls to one site share the object.
  package final class Site: Sendable {
    /// The client's base URL.
    package let base: HTTPURL?
    /// The only origin that may get the client's credentials.
    package let credentialOrigin: Origin?

    package init(base: HTTPURL?, credentialOrigin: Origin?) {
      self.base = base
      self.credentialOrigin = credentialOrigin
    }
  }

  package let request: Request
  package let destination: Destination
  package let client: ClientContext
  package let options: Options
  /// Only a guess, or `nil`, until the request is encoded.
  package let site: Site?
  /// The most that a transport may buffer, or `nil` if the body is read as it arrives.
  package let bufferLimit: Int?
  package let isDownload: Bool
  package let opensSocket: Bool

  /// The call that this one is a revision of, which keeps the five values below for all of them.
  private let original: Call?
  private let sends = Atomic(0)
  private let secondsBeforeSlot = Atomic<TimeInterval>(0)
  private let cancellation = Atomic(false)
  private let tokenIsLacking = Atomic(false)
  private let intercepted = Lock<(any Error)?>(nil)
  private let created: Instant

  package init(
    _ request: Request, destination: Destination, client: ClientContext = .standalone,
    options: Options = Options(), site: Site? = nil, revising earlier: Call? = nil
  ) {
    self.request = request
    self.destination = destination
    self.client = client
    self.options = options
    self.site = site
    original = earlier?.first
    created = earlier?.created ?? .now
    bufferLimit = if case .memory(let limit) = destination { limit } else { nil }
    isDownload = if case .file = destination { true } else { false }
    opensSocket = if case .socket = destination { true } else { false }
  }

  /// The same call with other facts.
  package func revised(
    request: Request? = nil, destination: Destination? = nil, site: Site? = nil,
    changing change: (inout Options) -> Void = { _ in }
  ) -> Call {
    var options = options
    change(&options)
    return Call(
      request ?? self.request, destination: destination ?? self.destination, client: client, options: options,
      site: site ?? self.site, revising: self)
  }

  /// A call with only what a ``PreparedRequest`` reads from this one, such as the headers to hide. It has no body.
  package func outline() -> Call {
    var bare = Request.get("")
    bare.decompresses = request.decompresses
    bare.delivery.metadata = request.delivery.metadata
    return Call(bare, destination: .stream, client: client)
  }

  private var first: Call { original ?? self }

  /// The same for all revisions of a call.
  package var id: ObjectIdentifier { ObjectIdentifier(first) }

  package var credentialOrigin: Origin? { site?.credentialOrigin }

  /// When the work that the call belongs to was made.
  package var boundAt: Instant { options.boundAt ?? created }

  /// How many tries and hops may have reached a server. A cancelled try has no result that could tell.
  package var sendCount: Int { first.sends.load(ordering: .acquiring) }
  package var wasSent: Bool { sendCount > 0 }

  package func countSend() {
    first.sends.add(1, ordering: .releasing)
    lacksToken = false
  }

  /// Takes back the count of a send that is now known not to have been processed.
  package func uncountSend() { first.sends.subtract(1, ordering: .releasing) }

  /// Whether the latest try ended in its wait for a token, so that its error is the refresh's or a deadline's.
  package var lacksToken: Bool {
    get { first.tokenIsLacking.load(ordering: .acquiring) }
    set { first.tokenIsLacking.store(newValue, ordering: .releasing) }
  }

  /// Seconds spent in middleware and waiting for a slot.
  package var wait: TimeInterval { first.secondsBeforeSlot.load(ordering: .relaxed) }

  package func noteSlotTaken() { first.secondsBeforeSlot.store(.now - created, ordering: .relaxed) }

  /// Set ahead of a cancellation of all calls, so that this one does not take the connection that another frees.
  package var isBeingCancelled: Bool { first.cancellation.load(ordering: .acquiring) }

  package func markForCancellation() { first.cancellation.store(true, ordering: .releasing) }

  /// The pipeline's own error, if the latest send of an interceptor or authenticator failed and it then threw.
  package var interceptedFailure: (any Error)? { first.intercepted.value }

  /// Notes an error that user code is given. Of several interceptors, the innermost has seen the original.
  package func noteIntercepted(_ error: any Error) {
    guard let error = error.asNetworkError else { return }
    // A response would hold the call.
    let underlying = error.underlyingError is NetworkError ? nil : error.underlyingError
    let bare = NetworkError(
      kind: error.kind, reason: error.reason, underlyingError: underlying, wasSent: error.wasSent)
    first.intercepted.withLock { $0 = $0 ?? bare }
  }

  package func forgetInterceptedFailure() { first.intercepted.withLock { $0 = nil } }

  /// The pipeline's error, if user code has thrown `error`, of a type of its own, in its place. Otherwise `error`.
  package func failure(behind error: any Error) -> any Error {
    guard error.asNetworkError == nil, !(error is CancellationError) else { return error }
    return interceptedFailure ?? error
  }

  /// Whether `error` is how the deadline has ended the call's work, which the steps see as a cancellation.
  package func hasTimedOut(with error: any Error) -> Bool {
    guard error is CancellationError, let deadline = options.deadline else { return false }
    return deadline.hasPassed
  }

  /// Whether a reply with this status is one that a stream, a download or a socket can be made of.
  package func expects(status: Int) -> Bool {
    if case .streamAccepting(let accepts) = destination { return accepts(status) }
    return opensSocket ? status == 101 : status.isSuccessStatus
  }
}
