import Foundation

/// Makes a ``PreparedRequest``, by the one precedence rule: request, client, endpoint type, library.
final class RequestEncoder: Sendable {
  let configuration: SessionConfiguration
  private let endpoint: EndpointType
  private let defaultHeaders: Headers
  private let clientHeaders: Headers
  /// The base URL hardly ever changes, and parsing it costs more than all the rest.
  private let lastBase = Locked<(text: String, url: HTTPURL)?>(nil)

  init(configuration: SessionConfiguration, endpoint: EndpointType) {
    self.configuration = configuration
    self.endpoint = endpoint
    clientHeaders = Headers(configuration.headers)
    defaultHeaders = [
      "User-Agent": DefaultHeaders.userAgent, "Accept-Encoding": configuration.curlSettings.acceptEncoding,
      "Accept-Language": DefaultHeaders.acceptLanguage,
    ]
  }

  var baseUrl: String? { configuration.baseUrl?.urlString ?? endpoint.baseUrl }

  /// With `hasCredentials`, `Authorization` is left for the client's own to fill, unless the request has it.
  func encode(_ order: Order, hasCredentials: Bool = false, recipient: (any ResponseRecipient)? = nil) throws
    -> PreparedRequest
  {
    let request = try writingModels(of: order.request)
    var base = try base()
    if hasCredentials { base?.userInfo = nil }
    var address = try address(of: request, base: base)
    let content = try content(of: request)
    if let origin = request.linkOrigin {
      complete(link: &address, from: origin, query: content.query, base: base)
    } else {
      address.append(query: content.query)
    }

    var inherited = Headers(endpoint.headers)
    inherited.override(with: clientHeaders)
    if let base, base.origin != address.origin { inherited.removeAll { Redaction.standard.hides($0.name) } }
    if hasCredentials { inherited["Authorization"] = nil }
    var headers = defaultHeaders
    if let type = content.type { headers.append(type, for: "Content-Type") }
    // A request that chose a format other than the default outranks a client-wide Content-Type.
    if content.type != nil, request.contentType != .json || content.hasBoundary {
      inherited["Content-Type"] = nil
    }
    headers.override(with: inherited)
    headers.override(with: Headers(request.headers))
    if let origin = request.linkOrigin, origin != address.origin {
      headers.removeAll { Redaction.standard.hides($0.name) }
    }
    if content.hasBoundary, let given = request.header("Content-Type"),
      let type = MediaType(given), type.type == "multipart", type.parameter("boundary") == nil
    {
      headers["Content-Type"] = given + ";" + (content.type?.cut(at: ";").tail ?? "")
    }

    var options = PreparedRequest.Options()
    options.timeout = request.timeout ?? configuration.timeout
    options.cachePolicy = request.cachePolicy ?? configuration.cachePolicy
    options.bufferLimit = order.isStreamed ? nil : configuration.maxResponseSize
    options.redirects = order.isReplay ? .sameRequestAndOrigin : .all
    options.call = Call(order: order, base: base, clock: configuration.clock, recipient: recipient)
    return PreparedRequest(
      method: request.method, address: address, headers: headers, body: content.body, options: options)
  }

  /// The request in a form that means the same in another process. It throws if it could never be sent.
  func storable(_ request: Request) throws -> Request {
    var request = try writingModels(of: request)
    try encode(Order(request: request)).check()
    // The base URL's query and password are the client's credentials, and are not stored.
    request.storedBaseUrl = try request.storedBaseUrl ?? base().map { $0.origin.description + $0.path }
    return request
  }

  func url(of request: Request) throws -> HTTPURL {
    var url = try address(of: request, base: base())
    url.append(query: try query(of: writingModels(of: request)))
    return url
  }

  /// The method and URL for an error message, even if the request is not valid.
  func subject(of request: Request) -> String {
    let address = (try? url(of: request)) ?? (try? address(of: request, base: base()))
    return "\(request.method) \(Redaction.standard.apply(toURL: address?.string ?? request.resource))"
  }

  private func base() throws -> HTTPURL? {
    guard let text = baseUrl else { return nil }
    if let (known, url) = lastBase.value, known == text { return url }
    do {
      let url = try HTTPURL(absolute: text)
      lastBase.withLock { $0 = (text, url) }
      return url
    } catch let error as NetworkError {
      let shown = Redaction.standard.apply(toURL: text)
      throw NetworkError(kind: .invalidRequest, reason: "the base URL \(shown) is not valid: \(error.reason)")
    }
  }

  private func address(of request: Request, base: HTTPURL?) throws -> HTTPURL {
    guard !HTTPURL.isAbsolute(request.resource) else { return try HTTPURL(absolute: request.resource) }
    if let stored = request.storedBaseUrl, stored != base.map({ $0.origin.description + $0.path }) {
      return try HTTPURL(absolute: stored).appending(resource: request.resource)
    }
    guard let base else {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "the resource is not an http or https URL, and the client has no base URL "
          + "(an endpoint type's baseUrl must be declared as URLStringConvertible?)")
    }
    return try base.appending(resource: request.resource)
  }
}
