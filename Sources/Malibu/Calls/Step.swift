import Foundation

/// A built-in part of the pipeline.
///
/// A step is synchronous, and may run on the thread that serves the sockets. So it only decides: whatever can
/// block or suspend, such as the disk, a token or user code, goes in ``Action/wait(_:)``.
protocol Step: AnyObject, Sendable {
  /// Whether the step has anything to do for this exchange. The driver passes over one that has not.
  func isOn(for exchange: Exchange) -> Bool

  /// Whether the step may run user code for this call, which then needs a task with its caller's task-local values.
  func runsUserCode(for call: Call) -> Bool

  /// Says what to do with a request on its way down. Throwing is the same as finishing with that error.
  func handle(_ exchange: Exchange) throws -> Action
}

extension Step {
  func isOn(for exchange: Exchange) -> Bool { true }
  func runsUserCode(for call: Call) -> Bool { false }
}

/// What a step has the ``PipelineDriver`` do next.
enum Action: Sendable {
  /// Looks at the result on its way up, beside the exchange that was passed down.
  typealias ResultHandler = @Sendable (consuming Result<Reply, any Error>, Exchange) throws -> Action
  typealias Work = @Sendable (Next) async throws -> Action

  /// Passes the exchange to the step below. Given on the way up, it sends again.
  case proceed(Exchange, then: ResultHandler? = nil)
  /// Hands a result to the step above.
  case finish(Result<Reply, any Error>)
  /// Runs the work in the call's task, which is started now if there is none, and goes on as the work says.
  case wait(Work)

  static func reply(_ reply: Reply) -> Action { .finish(.success(reply)) }
}

/// One request on its way down the pipeline. A call has one for each try, hop and answered challenge.
struct Exchange: Sendable {
  /// How the request relates to the one that the caller made.
  enum Kind {
    case original
    case redirect
    /// An interceptor built it from scratch, for another method or URL.
    case substitute
  }

  /// Whose request it is. Only an interceptor can send several, so only its requests are ever not the call's own.
  enum Role {
    /// The caller's, with its method and path, or what a hook or a redirect has made of it.
    case own
    /// Made from the caller's, but with another method or path. Its reply may or may not be the call's.
    case derived
    /// Built from scratch for another method or path, such as to sign in, or following from such a request.
    case side
  }

  /// The user code that has changed a request, which says how much it can know about where that goes.
  enum Editor {
    /// It sees the requests that the app makes, and cannot tell a link or an upload's address from those.
    case interceptor
    /// It sees the same, and gives one request for each.
    case preProcessHook
    /// It sees every hop too, and can tell none from the first.
    case networkInterceptor
    /// It is asked about one redirect.
    case redirectDelegate
  }

  let call: Call
  var request: PreparedRequest
  var kind = Kind.original
  var role = Role.own
  /// Whether a mock is going to answer, so that the cache must not.
  var isMocked: Bool = false
  /// Which of the retry policy's tries this is.
  var attempt: Int = 1
  /// Set once the client's authenticator has signed the request.
  var signature: Signature?
  /// Whether its authenticator is one that can come to sign for someone else, as a fixed value cannot.
  var isSignedByChangingCredentials: Bool = false
  /// The call's, unless the exchange is work that outlasts the call.
  var monitor: CallMonitor?
  /// Set if `Authorization` is meant only for URLs at or below this one.
  var credentialArea: Boxed<HTTPURL>?
  /// Set by a step that has to know of the cookies that every try and hop below it receives.
  var cookieLog: CookieLog?
  /// The cache's own note of when it passed the request down. A closure that held it would cost an allocation.
  var cacheCheckpoint: CacheCheckpoint?

  init(_ request: PreparedRequest, in call: Call) {
    self.call = call
    self.request = request
    monitor = call.monitor
    if request.call !== call { self.request.call = call }
  }

  /// Whether the request goes to the origin that the client's credentials belong to.
  var isAtCredentialOrigin: Bool { request.address.origin == call.credentialOrigin }

  /// Whether the request goes to an upload's address at another origin than the one that the caller named.
  var isAtForeignUpload: Bool { kind == .redirect && call.request.resumableFile != nil }

  /// The caller's `cacheKey`, which stands for the URL that they asked for and for no other.
  var cacheKey: String? { kind == .original ? call.request.cacheKey : nil }

  /// Throws if the request must not be sent as it is now.
  func checkBeforeSending() throws {
    try request.check()
    try call.options.sendCondition?()
  }

  /// This exchange with a request that user code has handed back in place of its own.
  ///
  /// It is the only way in for such a request, so that the call's settings and the rule for a change of origin
  /// hold whether the code edited the request or built a new one.
  func replacingRequest(with edited: PreparedRequest, by editor: Editor = .interceptor) -> Exchange {
    // A `TokenAuthenticator` inside user code sends its token request this way, as a call of its own.
    if let own = edited.call, own.id != call.id, own.options.isTokenRequest {
      return Exchange(edited, in: own)
    }
    var next = self
    next.request = edited
    next.request.dropStaleContentEncoding(after: request)
    let isBuiltAnew = edited.call !== call
    let maySendSeveral = editor == .interceptor || editor == .networkInterceptor
    if maySendSeveral, role != .side,
      edited.method != request.method || edited.address.path != request.address.path
    {
      next.role = isBuiltAnew ? .side : .derived
    }
    if isBuiltAnew {
      next.request.inheritSettings(from: request)
      // An upload's address is still the server's choice for the hooks that follow.
      let isChanged = edited.method != request.method || edited.address != request.address
      if isChanged, !isAtForeignUpload { next.kind = .substitute }
    }
    let signsBlindly =
      switch editor {
      case .interceptor, .preProcessHook: isAtServersChoice && edited.address.origin == request.address.origin
      case .networkInterceptor: true
      case .redirectDelegate: false
      }
    next.confine(madeFrom: request, signsBlindly: signsBlindly)
    return next
  }
}

extension Reply {
  /// This reply with the error of the call's validators, if any, as its `rejection`. They are user code.
  func validated(for exchange: Exchange) -> Reply {
    var reply = self
    reply.wasValidated = true
    do {
      try exchange.call.request.validate(Response(self, request: exchange.request))
    } catch {
      reply.rejection = error
    }
    return reply
  }
}
