extension Request {
  /// Keeps secrets from following a server's link to another origin.
  package final class Link: Sendable {
    /// The origin that the request's secrets, and those of a client with no base URL, are meant for.
    package let origin: Origin
    /// The headers and parameters that the caller wrote for this very link, in lower case.
    package let ownNames: Set<String>

    package init(origin: Origin, ownNames: Set<String> = []) {
      self.origin = origin
      self.ownNames = ownNames
    }
  }

  /// A GET of a URL that a server named, with the settings of this request, which went to `origin`.
  package func following(_ link: HTTPURL, from origin: Origin) -> Request {
    var next = self
    next.method = .get
    next.resource = link.string
    next.contentType = .query
    next.storePolicy = .unspecified
    next.cacheKey = nil
    next.body = nil
    next.queryModel = nil
    next.parameterTree = [:]
    next.queryTree = [:]
    next.link = Link(origin: origin)
    next.headers = headers.filter { !Self.headersOfOneMessage.contains($0.key.lowercased()) }
    return next
  }

  /// This request as a link from `first`, which went to `origin`. What it does not share with `first` is its own.
  package func linked(from first: Request, at origin: Origin) -> Request {
    let names =
      headers.filter { first.header($0.key) != $0.value }.map(\.key)
      + parameterTree.filter { first.parameterTree[$0.key] != $0.value }.keys
      + queryTree.filter { first.queryTree[$0.key] != $0.value }.keys
    var next = self
    // A stored request would not remember that it is a link.
    next.storePolicy = .unspecified
    next.link = Link(origin: origin, ownNames: Set(names.map { $0.lowercased() }))
    return next
  }

  private static let headersOfOneMessage: Set<String> = [
    "content-type", "content-length", "content-encoding", "idempotency-key", "if-none-match",
    "if-modified-since",
  ]
}
