import Foundation

#if canImport(FoundationNetworking)
  import FoundationNetworking
#endif

extension PreparedRequest {
  /// The request as Foundation's type. A body that is streamed, such as a file, is not in it.
  public var urlRequest: URLRequest {
    var request = URLRequest(url: url)
    request.httpMethod = method.rawValue
    request.timeoutInterval = timeout
    request.cachePolicy =
      cachePolicy == .reloadIgnoringLocalCacheData
      ? .reloadIgnoringLocalCacheData : .useProtocolCachePolicy
    request.httpBody = body?.data
    for (name, value) in headers { request.addValue(value, forHTTPHeaderField: name) }
    return request
  }

  /// Takes over what differs between `original`, which came from ``urlRequest``, and `edited`.
  ///
  /// Only differences count, since the round trip would lose the order of headers and any streamed body.
  package mutating func applyChanges(from original: URLRequest, to edited: URLRequest) throws {
    if edited.httpMethod != original.httpMethod {
      method = Request.Method(rawValue: edited.httpMethod ?? "GET")
    }
    if edited.timeoutInterval != original.timeoutInterval { timeout = edited.timeoutInterval }
    if edited.cachePolicy != original.cachePolicy {
      cachePolicy =
        edited.cachePolicy == .useProtocolCachePolicy
        ? .useProtocolCachePolicy : .reloadIgnoringLocalCacheData
    }
    if edited.httpBody != original.httpBody { body = edited.httpBody.map(Payload.init) }
    guard edited.httpBodyStream == nil else {
      throw NetworkError(
        kind: .invalidRequest, reason: "httpBodyStream is not supported; set the request's body")
    }
    let before = Headers(original.allHTTPHeaderFields ?? [:])
    let after = Headers(edited.allHTTPHeaderFields ?? [:])
    headers.removeAll { after[$0.name] == nil }
    for (name, value) in after where before[name] != value { headers[name] = value }
    if edited.url != original.url { try setURL(edited.url?.absoluteString ?? "") }
  }
}
