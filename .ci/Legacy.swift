// A program in Swift 5 mode, as code written for Malibu 8 is. The `consumer` script builds it. Argument: a base URL.
import Foundation
import Malibu

enum Httpbin: RequestConvertible {
  case echo

  static var baseUrl: URLStringConvertible? = "http://127.0.0.1:1"
  static var headers: [String: String] = [:]

  var request: Request { Request.get("get") }
}

let api = Networking<Httpbin>(sessionConfiguration: .ephemeral)
Httpbin.baseUrl = CommandLine.arguments[1]
Httpbin.headers["X-Mode"] = "five"

let echo = try api.request(.echo).validate().toJsonDictionary().wait()
guard (echo["headers"] as? [String: Any])?["X-Mode"] as? String == "five" else {
  print("FAILED: the header did not arrive: \(echo)")
  exit(1)
}
print("ok: a Swift 5 program changes its base URL and headers")

func check(_ condition: Bool, _ claim: String) {
  print((condition ? "ok: " : "FAILED: ") + claim)
  if !condition { exit(1) }
}

struct Tide: Decodable {
  let port: String
}

enum Harbour: RequestConvertible {
  case tide(port: String)
  case report(port: String, height: Int)
  case chart
  case closed

  static var baseUrl: URLStringConvertible? = CommandLine.arguments[1] + "/anything/"
  static var headers: [String: String] = ["Accept": "application/json"]

  var request: Request {
    switch self {
    case .tide(let port):
      return Request.get("tides", parameters: ["port": port], cachePolicy: .useProtocolCachePolicy)
    case .report(let port, let height):
      return Request.post(
        "reports", contentType: .formURLEncoded, parameters: ["port": port, "height": height])
    case .chart:
      return Request.upload(
        data: Data("depths".utf8), to: "charts", cachePolicy: .reloadIgnoringLocalCacheData)
    case .closed:
      return Request.delete("ports/1")
    }
  }
}

final class NotEmpty: Validating {
  func validate(_ response: Response) throws {
    if response.data.isEmpty { throw URLError(.zeroByteResource) }
  }
}

let mockProvider = MockProvider<Harbour>(delay: 0.01) { endpoint in
  switch endpoint {
  case .tide(let port):
    return Mock(json: ["port": port])
  case .closed:
    let head = HTTPURLResponse(
      url: URL(fileURLWithPath: "/"), statusCode: 410, httpVersion: nil, headerFields: nil)
    return Mock(httpResponse: head, data: Data("gone".utf8), error: nil)
  default:
    return nil
  }
}

let harbour = Networking<Harbour>(
  mode: .limited(2), mockProvider: mockProvider, sessionConfiguration: .ephemeral, sessionDelegate: nil)
harbour.beforeEach = { request in
  return request.adding(parameters: [:], headers: ["X-Boat": "skiff"])
}
harbour.preProcessRequest = { (request: URLRequest) in
  var request = request
  request.addValue("north", forHTTPHeaderField: "X-Wind")
  return request
}
harbour.middleware = { promise in
  harbour.authenticate(bearerToken: "pass")
  promise.resolve(Void())
}

@Sendable func sentHeaders(in json: [String: Any]) -> [String: String] {
  return json["headers"] as? [String: String] ?? [:]
}

var heard: [String] = []
let sent = try harbour.request(.report(port: "Oban", height: 3))
  .validate()
  .toJsonDictionary()
  .then({ json -> [String: String] in
    return sentHeaders(in: json)
  })
  .done({ _ in heard.append("done") })
  .fail({ _ in heard.append("fail") })
  .always({ _ in heard.append("always") })
  .wait()
check(heard == ["done", "always"], "a chain calls its handlers")
check(
  [sent["X-Boat"], sent["X-Wind"], sent["Authorization"]] == ["skiff", "north", "Bearer pass"], "hooks run")

let validator: Validating = NotEmpty()
let tide = harbour.request(.tide(port: "Oban"))
  .validate(statusCodes: [200])
  .validate(contentTypes: ["application/json; charset=utf-8"])
  .validate(using: validator)
  .decode(using: Tide.self, decoder: JSONDecoder())
let gone = harbour.request(.closed).toString(.utf8)
let chart = harbour.request(.chart).validate().asVoid()
let (decoded, text, _) = try when(tide, gone, chart).wait()
check(decoded.port == "Oban" && text == "gone" && chart.state.isResolved, "mocks and real requests mix")

let depth = Promise<Int>({ resolve, reject in
  DispatchQueue.global().async { resolve(4) }
})
.thenInBackground({ fathoms -> Int in
  return fathoms * 6
})
check(try depth.wait() == 24, "callbacks settle a promise")

let resource: URLStringConvertible = "tides"
let byHand = Request(
  method: .get, resource: resource, contentType: .query, parameters: ["port": "Oban"], headers: [:],
  storePolicy: .unspecified, cachePolicy: .useProtocolCachePolicy)
check(byHand == Harbour.tide(port: "Oban").request, "requests are equal by their values")
let urlRequest = try byHand.toUrlRequest(baseUrl: Harbour.baseUrl, additionalHeaders: Harbour.headers)
check(
  urlRequest.url?.path == "/anything/tides" && urlRequest.url?.query == "port=Oban", "a URLRequest is made")
