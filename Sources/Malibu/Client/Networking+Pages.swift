import Foundation

extension Networking {
  /// The pages from `first` on, found by following `Link: <…>; rel="next"`. Each needs a 2xx.
  ///
  /// A link is fetched with GET and the settings of `first`. Secret headers do not follow it to another origin.
  public func pages<Value>(_ first: some TypedRequestConvertible<Value>) -> Pages<Value> {
    Pages(source: self, first: first) { [session] page in
      let links = page.response.headers.values(for: "Link").flatMap(WebLink.links)
      guard let link = links.first(where: { $0.hasRelation("next") }) else { return nil }
      guard let target = try? page.response.request.address.resolving(link.target) else {
        throw NetworkError(
          kind: .invalidResponse, reason: "the link to the next page is not an http or https URL",
          response: page.response)
      }
      guard target.string != page.response.request.address.string else { return nil }
      let request = first.request
      let next = request.following(target, from: try session.encoder.url(of: request).origin)
      return TypedRequest(next) { try first.unpack($0) }
    }
  }

  /// The pages from `first` on. `next` gives the request for the page after each, or `nil` after the last.
  public func pages<Value>(
    _ first: some TypedRequestConvertible<Value>,
    next: @escaping @Sendable (TypedResponse<Value>) throws -> Request?
  ) -> Pages<Value> {
    Pages(source: self, first: first) { page in
      try next(page).map { TypedRequest($0) { try first.unpack($0) } }
    }
  }

  /// The pages from `first` on. `next` gives the typed request for the page after each, or `nil` after the last.
  @_disfavoredOverload
  public func pages<Typed: TypedRequestConvertible>(
    _ first: Typed, next: @escaping @Sendable (TypedResponse<Typed.Value>) throws -> Typed?
  ) -> Pages<Typed.Value> {
    Pages(source: self, first: first) { try next($0) }
  }
}

extension Networking: PageSource {
  func identity(of request: Request) -> PageIdentity? {
    guard let written = try? session.encoder.writingModels(of: request),
      let sent = try? session.encoder.encode(Order(request: written))
    else { return nil }
    if let body = sent.body, body.data == nil { return nil }
    return PageIdentity(
      method: sent.method, url: sent.address.string, headers: written.headers, body: sent.body?.data)
  }
}
