import Foundation
import Malibu
import MalibuTesting

/// One kind of request, and what the server does with it. Every body is the request's number.
enum Errand: String, CaseIterable {
  case get, post, chunked, redirect, cached, cookie, stream, download, cancel, retry, reset, truncate, stall

  /// Out of each thousand, in the order of the cases.
  private static let shares = [480, 200, 100, 50, 30, 30, 30, 10, 30, 10, 14, 14, 2]
  private static let wheel = zip(allCases, shares).flatMap(repeatElement)

  init(_ number: Int) {
    var random = SeededGenerator(seed: UInt64(number))
    self = Self.wheel.randomElement(using: &random) ?? .get
  }

  static func reply(to request: LoopbackServer.Request) -> LoopbackServer.Reply {
    let number = request.query ?? ""
    return switch Errand(rawValue: String(request.path.dropFirst())) ?? .get {
    case .get, .download, .cancel: .text(number)
    case .post: .data(request.body)
    case .chunked, .stream: .chunked(number.map(String.init))
    case .redirect: .status(302, headers: ["Location": "/get?\(number)"])
    case .cached: .text(number, headers: ["Cache-Control": "max-age=1"])
    case .cookie: .text(number, headers: ["Set-Cookie": "n=\(number); Path=/cookie"])
    case .retry: Bool.random() ? .reset : .text(number)
    case .reset: .reset
    case .truncate: [.head(headers: ["Content-Length": "99"]), .raw(number), .close]
    case .stall: .stall
    }
  }

  /// Gives the outcome in words. It throws for one that nothing the server does could explain.
  func run(_ serial: Int, with api: Networking<Request>, file: URL) async throws -> String {
    let number = String(self == .cached ? serial % 100 : serial)
    let planned: NetworkError.Kind? = [
      .reset: .connectionLost, .truncate: .connectionLost, .stall: .timedOut,
    ][self]
    do {
      let body = try await start(number, with: api, file: file).timeout(60).value
      guard body == Data(number.utf8), planned == nil else {
        throw Soak.Failure(description: "\(self) \(number) got \(String(decoding: body, as: UTF8.self))")
      }
    } catch is CancellationError where self == .cancel {
    } catch let error as NetworkError where error.isTransient {
      guard error.kind == planned else { return "\(self) \(error.kind)" }
    }
    return "\(self) as planned"
  }

  private func start(_ number: String, with api: Networking<Request>, file: URL) -> Promise<Data> {
    var request = Request.get("\(self)?\(number)")
    switch self {
    case .post: request = .upload(data: Data(number.utf8), to: "post")
    case .stall: request.timeout = 0.1
    case .retry: request.retryPolicy = RetryPolicy(count: 3, backoff: Backoff(initial: 0.001, maximum: 0.01))
    case .stream: return Promise { [request] in try await api.stream(request).body.collect() }
    case .download: return api.download(request, to: file).then { try Data(contentsOf: $0.body) }
    default: break
    }
    let body = api.request(request).validate().toData()
    if self == .cancel { Workers.after(.random(in: 0...0.005)) { body.cancel() } }
    return body
  }
}
