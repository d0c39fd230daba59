import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct CustomPresetCookieTests {
  @Test func carriesOverTimeoutsHeadersAndTheConnectionLimit() async throws {
    let original = URLSessionConfiguration.ephemeral
    #expect(SessionConfiguration.custom(original).retryPolicy == nil)
    original.timeoutIntervalForRequest = 70
    original.timeoutIntervalForResource = 90
    original.httpMaximumConnectionsPerHost = 2
    original.httpAdditionalHeaders = ["X-App": "shelf", "X-Build": 7]
    let settings = SessionConfiguration.custom(original)
    #expect(settings.timeout == 70 && settings.maxConnectionsPerHost == 2)
    #expect(settings.deadline == 90)

    let server = try LoopbackServer(replies: [.status(200)])
    _ = try await Networking<Request>(sessionConfiguration: settings).request(.get(server.url.absoluteString))
      .value
    #expect(server.requests.map { [$0.headers["X-App"], $0.headers["X-Build"]] } == [["shelf", "7"]])
  }

  @Test func carriesOverTheKindOfStorage() {
    let none = URLSessionConfiguration.ephemeral
    none.httpCookieStorage = nil
    let policies = [.default, .ephemeral, none].map { SessionConfiguration.custom($0).cookies }
    #expect(policies == [.automatic, .inMemory, .off])
  }

  @Test(arguments: [true, false], [true, false])
  func acceptingAndSendingAreSeparate(accepts: Bool, sends: Bool) async throws {
    let original = URLSessionConfiguration.ephemeral
    original.httpCookieAcceptPolicy = accepts ? .always : .never
    original.httpShouldSetCookies = sends
    let rig = CookieRig(preset: .custom(original))
    try rig.api.cookies.add(Cookie(name: "a", value: "1", domain: "www.example.com"))
    #expect(try await rig.sent() == (sends ? "a=1" : ""))
    try await rig.set(["b=2"])
    #expect(rig.names.contains("b") == accepts)
  }
}
