import Foundation
import Malibu

/// The calls that programs are written against. The test is that they compile with these two imports.
private enum ClientCallShapes {
  struct Book: Codable { let title: String }

  enum Library: RequestConvertible {
    case books
    case book(id: Int)
    case add(title: String)
    static let baseUrl: URLStringConvertible? = "http://127.0.0.1:8080/v1"
    static let headers: [String: String] = ["Accept": "application/json"]
    var request: Request {
      switch self {
      case .books: Request.get("books", parameters: ["page": 1])
      case .book(let id): Request.get("books/\(id)", cachePolicy: .reloadIgnoringLocalCacheData)
      case .add(let title): Request.post("books", parameters: ["title": title], storePolicy: .offline)
      }
    }
  }

  struct Custom: ParameterEncoding, Validating, Serializing {
    func encode(parameters: [String: Any]) throws -> Data? { nil }
    func validate(_ response: Response) throws {}
    func serialize(_ response: Response) throws -> Int { response.statusCode }
  }

  static func requests(bytes: Data, file: URL) -> [Request] {
    var form = MultipartForm()
    form.append("Dune", name: "title")
    form.append(data: bytes, name: "cover", fileName: "c.png", mimeType: "image/png")
    form.append(file: file, name: "text")
    var request = Request(
      method: .get, resource: "books", contentType: .query, parameters: ["q": "sea"],
      headers: ["X-Trace": "1"],
      storePolicy: .unspecified, cachePolicy: .useProtocolCachePolicy)
    request.query = ["a": 1]
    request.timeout = 2
    for body: Request.Body in [.data(bytes), .file(file), .multipart(form), .encodable(Book(title: "Dune"))] {
      request.body = body
    }
    Malibu.parameterEncoders[.custom("application/xml")] = Custom()
    return [
      request, Request(method: Request.Method(rawValue: "PROPFIND"), resource: "books"),
      Request.post("books", contentType: .formURLEncoded, parameters: ["title": "Dune"]),
      Request.upload(data: bytes, to: "covers"), Request.upload(file: file, to: "covers"),
      Request.upload(multipartParameters: ["title": "Dune"], to: "books"),
      Request.upload(multipart: form, to: "books"),
    ]
  }

  static func client() {
    let api = Networking<Library>(
      mode: .async, mockProvider: nil, sessionConfiguration: .default, sessionDelegate: nil)
    api.beforeEach = { request in request.adding(parameters: ["shelf": "3"], headers: ["token": "t"]) }
    api.preProcessRequest = { (request: URLRequest) in
      var copy = request
      copy.addValue("1", forHTTPHeaderField: "X-A")
      return copy
    }
    api.middleware = { promise in promise.resolve() }
    api.authenticate(username: "u", password: "p")
    api.authenticate(bearerToken: "t")
    api.authenticate(authorizationHeader: "h")
    api.request(.books).validate().decode(using: [Book].self, decoder: JSONDecoder()).done { _ in }.fail {
      _ in
    }
    api.request(Request.get("health"), cachePolicy: .reloadIgnoringLocalCacheData)
    Malibu.shared = Networking(mode: .limited(2))
    Malibu.request(Request.get("http://127.0.0.1:8080/v1/books"))
    api.suspend()
    api.resume()
    api.cancelAllRequests()
    Malibu.logger.level = .verbose
    Malibu.logger.errorLogger = ErrorLogger.self
    Malibu.logger.requestLogger = RequestLogger.self
    Malibu.logger.responseLogger = ResponseLogger.self
  }

  static func replies(_ reply: NetworkPromise, response: Response, error: NetworkError) -> [Any] {
    [
      reply.validate(statusCodes: [200]).validate(statusCodes: 200..<300).validate(statusCodes: 200...299),
      reply.validate(contentTypes: ["text/*"]).validate(using: Custom()), reply.toData(), reply.toString(),
      reply.toJsonArray(), reply.toJsonDictionary().then { $0["title"] as? String },
      reply.serialize(using: Custom()), reply.decode(using: Book.self, rootKeys: ["data"]),
      response.url, response.source, response.metrics, response.urlRequest,
      response.httpUrlResponse.statusCode,
      error.kind, error.wasSent, error.isStored, error.response as Any, error.underlyingError as Any,
    ]
  }

  static func mocks(head: HTTPURLResponse, file: URL, failure: any Error) -> [Mock] {
    let mocks = MockProvider<Library>(delay: 0.1) { endpoint in
      switch endpoint {
      case .books: return Mock(fileName: "books.json")
      case .book(let id): return Mock(json: ["id": id, "title": "Dune"])
      default: return nil
      }
    }
    mocks.isEnabled = false
    return [
      Mock(fileName: "books.json", bundle: .main), Mock(fileURL: file),
      Mock(response: head, data: Data(), error: nil),
      Mock(statusCode: 401, headers: [:], data: Data(), delay: 2), Mock(encodable: Book(title: "Dune")),
      Mock(error: failure),
    ]
  }
}
