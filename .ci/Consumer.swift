// The program that the `consumer` script builds in a package of its own. Arguments: store|replay, base URL.
import Foundation
import Malibu

struct Echo: Decodable {
  let args: [String: String]
}

enum Httpbin: RequestConvertible {
  case echo(String)
  case add(title: String)

  static let baseUrl: URLStringConvertible? = CommandLine.arguments[2]

  var request: Request {
    switch self {
    case .echo(let word): Request.get("get", parameters: ["word": word])
    case .add(let title): Request.post("anything/books", parameters: ["title": title], storePolicy: .offline)
    }
  }
}

func expect(_ condition: Bool, _ expectation: String) {
  print(condition ? "ok: \(expectation)" : "FAILED: \(expectation)")
  if !condition { exit(1) }
}

let api = Networking<Httpbin>()

if CommandLine.arguments[1] == "store" {
  do {
    _ = try await api.request(.add(title: "Dune")).value
    expect(false, "the server is down")
  } catch let error as NetworkError {
    expect(error.kind == .unreachable && error.isStored, "the request is stored while the server is down")
  }
} else {
  let word = "a+b c&d=#%"
  _ = try await api.request(.echo(word))
    .validate()
    .decode(using: Echo.self)
    .done { echo in expect(echo.args == ["word": word], "httpbin's reply is validated and decoded") }
    .value
  let report = try await api.replay().value
  expect(report.delivered.count == 1 && report.remaining == 0, "a new process replays the stored request")
}
