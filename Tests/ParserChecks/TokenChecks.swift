import Foundation
import Malibu

extension ParserCheck {
  static let signIns = ParserCheck(
    "sign-ins", samples: ["Bearer e30.eyJpc3MiOiJpIiwic3ViIjo3fQ.c2ln", "Basic YWRhOnB3"]
  ) { data in
    guard let signIn = SignIn(namedIn: String(decoding: data, as: UTF8.self)) else { return false }
    try require(!signIn.isAccount && signIn.id.utf8.count <= 40, "the id is a kind and a digest")
    return true
  }

  static let tokenReplies = ParserCheck(
    "token-replies",
    samples: [
      "access_token=a%2Bb&token_type=bot&expires_in=1e9&refresh_token=&error=",
      #"{"access_token":"a","token_type":"DPoP","expires_in":"60","error":{"message":"m"}}"#,
    ]
  ) { data in
    let store = MemoryTokenStore()
    let api = client(over: Answering { _ in Reply(statusCode: 200, body: ByteStream(data)) })
    api.authenticator = TokenAuthenticator(
      grant: .clientCredentials(tokenUrl: "token", clientID: "a", clientSecret: "b"), store: store)
    do {
      _ = try await api.request(.get("a")).value
    } catch {
      try require(error is NetworkError, "a failure is a NetworkError")
    }
    guard let token = store.load() else { return false }
    try require(token.tokenType.isToken, "the scheme is one word")
    try require(!token.accessToken.isEmpty && token.refreshToken != "", "no token is empty")
    return true
  }

  /// The input is both the device endpoint's reply and the query of a redirect.
  static let signInFlows = ParserCheck(
    "sign-in-flows",
    samples: [
      "device_code=d&user_code=AB-12&verification_uri=https%3A%2F%2Fa.example%2F%23%2Fd&interval=1e9&expires_in=9",
      #"{"device_code":"d","user_code":"A","verification_url":"http://a.example","expires_in":"60"}"#,
      "error=access_denied&error_description=no%0A%1B&state=&code=c",
    ]
  ) { data in
    struct Shown: Error { let code: DeviceCode }
    let api = client(over: Answering { _ in Reply(statusCode: 200, body: ByteStream(data)) })
    let redirect = URL(string: "app://back?" + PercentEncoding.repair(String(decoding: data, as: UTF8.self)))
    let grants: [OAuth2Grant] = [
      .authorizationCode(authorizationUrl: "a", tokenUrl: "t", redirectUrl: "app://back", clientID: "c") {
        redirect ?? $0
      },
      .deviceCode(deviceUrl: "d", tokenUrl: "t", clientID: "c") { throw Shown(code: $0) },
    ]
    for grant in grants {
      do {
        try await api.signIn(with: grant)
      } catch let shown as Shown {
        try require(!shown.code.userCode.utf8.contains { $0 < 0x20 }, "the code can be printed")
        try require(
          shown.code.verificationUrl.absoluteString.lowercased().hasPrefix("http"), "the URL is a page")
        return true
      } catch let error as NetworkError where error.kind == .signInRefused {
        try require(!error.reason.utf8.contains { $0 < 0x20 }, "a refusal is one line")
      } catch {
        try require(error is NetworkError, "a failure is a NetworkError")
      }
      try require(api.authenticator == nil, "no redirect guesses the state")
    }
    return false
  }
}
