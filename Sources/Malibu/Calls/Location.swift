/// The rules for going to an address that a server has named, in a redirect or for an upload.
extension Exchange {
  /// Secrets hide under any name, so another origin gets only what is known to be harmless.
  private static let harmless: Set<String> = [
    "accept", "accept-charset", "accept-encoding", "accept-language", "cache-control", "content-encoding",
    "content-language", "content-length", "content-type", "idempotency-key", "if-modified-since",
    "if-none-match", "if-range", "last-event-id", "pragma", "range", "traceparent", "tracestate",
    "tus-resumable", "upload-checksum", "upload-length", "upload-metadata", "upload-offset", "user-agent",
  ]

  /// This exchange for `address`, without the headers that must not go there.
  func moved(to address: HTTPURL) -> Exchange {
    var moved = self
    moved.request.address = address
    if address.origin != request.address.origin {
      moved.kind = .redirect
      moved.keepOnlyHarmlessHeaders()
    }
    if call.notes.value.credentialArea?.encloses(address) == false {
      moved.request.headers["Authorization"] = nil
    }
    return moved
  }

  /// ``replacingRequest(with:)`` for a hook that stands above redirects.
  ///
  /// Such a hook never sees a redirect, but does see the requests to an upload's address. Another origin gets
  /// no more of its headers for that.
  func replacingRequestAboveRedirects(with edited: PreparedRequest) -> Exchange {
    var next = replacingRequest(with: edited)
    if isAtForeignUpload, !isSideRequest, !isAtCredentialOrigin,
      edited.address.origin == request.address.origin
    {
      next.keepOnlyHarmlessHeaders()
    }
    return next
  }

  private mutating func keepOnlyHarmlessHeaders() {
    request.headers.removeAll { [call] in
      !Self.harmless.contains($0.name.lowercased()) || call.client.isSensitive($0.name)
    }
  }
}

extension Response {
  /// Where `reference`, from this response's `Location`, leads. It throws if the client must not go there.
  func location(_ reference: String, allowsInsecure: Bool) throws -> HTTPURL {
    func refusal(_ reason: String) -> NetworkError {
      let subject = isSuccess ? "the upload's address" : "the redirect"
      return NetworkError(kind: .invalidResponse, reason: "\(subject) is refused: \(reason)", response: self)
    }
    var target = try Result { try request.address.resolving(reference) }
      .mapError { refusal(($0 as? NetworkError)?.reason ?? "\($0)") }.get()
    guard allowsInsecure || target.origin.isSecure || !request.address.origin.isSecure else {
      throw refusal("it leads from https to http")
    }
    // A server does not get to choose the credentials that the client presents.
    target.userInfo = nil
    return target
  }
}
