import Foundation
import Malibu
import MalibuTesting
import Testing

struct SearchAPI: Service {
  static let servicePath = "search"
  static let serviceVersion = "1.1"
  let client: ServiceClient
}

final class AccountsAPI: Service {
  static let servicePath = "/accounts/"
  static let serviceVersion = "v2"
  static var servicePrefix: String { serviceVersion + "/" + servicePath }
  let client: ServiceClient

  init(client: ServiceClient) { self.client = client }
}

extension ServiceLocator {
  convenience init(
    at url: String, key: String = "app", store: any TokenStore = MemoryTokenStore(),
    mode: NetworkingMode = .async, settings: SessionConfiguration = .ephemeral,
    transport: (any Transport)? = nil
  ) {
    self.init(
      services: [SearchAPI.self, AccountsAPI.self], environment: ServerEnvironment(baseUrl: url),
      applicationKey: key, applicationSecret: "secret", tokenStore: store, mode: mode,
      sessionConfiguration: settings, transport: transport)
  }

  var search: ServiceClient { get throws { try #require(service(forType: SearchAPI.self)).client } }
  var accounts: ServiceClient { get throws { try #require(service(forType: AccountsAPI.self)).client } }

  func search(mocks: MockProvider<Request>, token: String? = nil) throws -> ServiceClient {
    let token = token.map { Token(accessToken: $0) }
    return try #require(service(forType: SearchAPI.self, mocks: mocks, authenticatedWith: token)).client
  }
}

extension ServiceClient {
  func text(_ resource: String = "who") async throws -> String {
    try await request(.get(resource)).toString().timeout(60).value
  }
}

extension LoopbackServer {
  /// Issues the tokens t1, t2 and so on. What `answer` leaves is answered with its `Authorization`.
  static func issuingTokens(answer: @escaping @Sendable (Request) -> Reply? = { _ in nil }) throws
    -> LoopbackServer
  {
    let issued = Locked(0)
    return try LoopbackServer { request in
      if let reply = answer(request) { return reply }
      guard request.path.hasSuffix("/oauth/token") else {
        return .text(request.headers["Authorization"] ?? "nobody")
      }
      let number = issued.withLock { count in
        count += 1
        return count
      }
      return .json(#"{"access_token": "t\#(number)"}"#)
    }
  }

  var base: String { url.absoluteString }
  var tokenRequests: [Request] { requests.filter { $0.path.hasSuffix("/oauth/token") } }
}
