import Foundation

/// Why a request failed. Errors that your own code throws are not wrapped in it.
public struct NetworkError: Error, Sendable {
  /// What went wrong. Later versions may add kinds, so a `switch` needs a `default`.
  public struct Kind: Hashable, Sendable, CustomStringConvertible {
    /// The kind's name.
    public let description: String

    package init(_ name: String) { description = name }

    /// The request cannot be sent as it is written.
    public static let invalidRequest = Kind("invalidRequest")
    /// The host was not found, or no connection to it could be made, or it hung up during the TLS handshake.
    public static let unreachable = Kind("unreachable")
    /// Nothing moved for as long as the timeout, or a deadline passed.
    public static let timedOut = Kind("timedOut")
    /// The connection ended before the reply was whole.
    public static let connectionLost = Kind("connectionLost")
    /// The origin has failed so often that the client's circuit breaker sends nothing to it for a while.
    public static let circuitOpen = Kind("circuitOpen")
    /// The handshake was refused, or the certificate is not trusted.
    public static let tls = Kind("tls")
    /// The client's `addressPolicy` allows none of the host's addresses, or not the proxy that would hide them.
    public static let addressRefused = Kind("addressRefused")
    /// The reply is not valid HTTP, or contradicts itself.
    public static let invalidResponse = Kind("invalidResponse")
    /// The redirects did not end.
    public static let tooManyRedirects = Kind("tooManyRedirects")
    /// The reply is larger than the limit for it.
    public static let responseTooLarge = Kind("responseTooLarge")
    /// Validation refused the status.
    public static let unacceptableStatusCode = Kind("unacceptableStatusCode")
    /// Validation refused the media type.
    public static let unacceptableContentType = Kind("unacceptableContentType")
    /// A value was required and the body is empty.
    public static let emptyBody = Kind("emptyBody")
    /// The body is not the text, JSON or model that was asked for.
    public static let decoding = Kind("decoding")
    /// The user or the OAuth 2 provider declined a sign-in.
    public static let signInRefused = Kind("signInRefused")
    /// Only a cached reply would do, and there is none.
    public static let cacheMiss = Kind("cacheMiss")
    /// A file or database could not be read or written.
    public static let storage = Kind("storage")
    /// A stored request was not delivered within its `delivery.expiresAfter`.
    public static let expired = Kind("expired")
    /// A request in a stored request's `delivery.after` has failed, has expired or was removed.
    public static let dependencyFailed = Kind("dependencyFailed")
  }

  /// What went wrong.
  public let kind: Kind

  /// The cause, in words.
  public let reason: String

  /// The server's reply with its body, if there was one.
  public let response: Response?

  /// The status of that reply.
  public var statusCode: Int? { response?.statusCode }

  /// The error behind this one, such as a `DecodingError`.
  public let underlyingError: (any Error)?

  /// Whether the server may have received the request. If `false`, it certainly did not.
  public package(set) var wasSent: Bool

  /// Whether the request is in the offline store, waiting to be replayed.
  public package(set) var isStored: Bool = false

  /// The head of the reply whose body could not be read. It still sets cookies, and can still redirect.
  package var unreadReply: Reply?

  /// The method and URL, with secrets hidden.
  package var subject: String?

  /// Creates an error, for a transport, a validator or a mock.
  /// - Parameters:
  ///   - kind: What went wrong.
  ///   - reason: The cause, in words.
  ///   - response: The server's reply.
  ///   - underlyingError: The error behind this one.
  ///   - wasSent: By default `true`, unless the kind is one that stops a request from leaving.
  public init(
    kind: Kind, reason: String? = nil, response: Response? = nil, underlyingError: (any Error)? = nil,
    wasSent: Bool? = nil
  ) {
    self.kind = kind
    self.reason = reason ?? underlyingError.map { "\($0)" } ?? "no cause was given"
    self.response = response
    self.underlyingError = underlyingError
    self.wasSent =
      wasSent
      ?? (response != nil
        || ![.invalidRequest, .unreachable, .circuitOpen, .tls, .addressRefused, .cacheMiss, .storage]
          .contains(kind))
  }

  package static func tooLarge(limit: Int) -> NetworkError {
    NetworkError(kind: .responseTooLarge, reason: "the body is larger than the limit of \(limit) bytes")
  }
}

extension NetworkError: CustomStringConvertible, LocalizedError {
  /// The method, URL, kind and cause. Secret-looking parameters are hidden.
  public var description: String {
    let opening = (response?.request.description ?? subject).map { "\($0) failed" } ?? "Failed"
    let cause = Redaction.standard.apply(toText: reason)
    return "\(opening) (\(kind)): \(cause)" + (isStored ? "; the request is stored for replay" : "")
  }

  /// The same as ``description``.
  public var errorDescription: String? { description }
}

extension Error {
  /// This error, with the head of the reply whose body it is about, if it is a ``NetworkError``.
  package func leavingUnread(_ reply: Reply, to request: PreparedRequest) -> any Error {
    guard var error = self as? NetworkError else { return self }
    var head = Reply(statusCode: reply.statusCode, headers: reply.headers, source: reply.source)
    // An error does not tell what a network interceptor added, so nothing that follows from it is shared.
    head.request = request
    head.isPrivate = true
    error.unreadReply = head
    return error
  }

  /// This error, naming the request if it is a ``NetworkError`` that names none yet.
  package func about(_ subject: @autoclosure () -> String) -> any Error {
    guard var error = self as? NetworkError, error.subject == nil else { return self }
    error.subject = subject()
    return error
  }
}

extension Result<Reply, any Error> {
  /// The head of the reply, if only its body failed.
  package var unreadReply: Reply? {
    if case .failure(let error) = self { (error as? NetworkError)?.unreadReply } else { nil }
  }
}
