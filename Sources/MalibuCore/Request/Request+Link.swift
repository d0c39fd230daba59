extension Request {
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
    next.linkOrigin = origin
    next.headers = headers.filter { name, _ in
      !Self.headersOfOneMessage.contains(name.lowercased())
        && (link.origin == origin || !Redaction.standard.hides(name))
    }
    return next
  }

  private static let headersOfOneMessage: Set<String> = [
    "content-type", "content-length", "content-encoding", "idempotency-key", "if-none-match",
    "if-modified-since",
  ]
}
