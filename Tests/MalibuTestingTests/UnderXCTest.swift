import Malibu
import MalibuTesting
import XCTest

/// The one XCTest case, to show that the kit works there and that none of its names clash with XCTest's.
final class UnderXCTest: XCTestCase {
  func testTheKitWorks() async throws {
    let server = try LoopbackServer(replies: [.text("real")])
    let real = try await client(over: RecordingTransport(), base: server.url.absoluteString).request(
      .get("a")
    ).toString().value
    let scripted = try await client(over: TestTransport(responses: [Mock(statusCode: 201)])).request(
      .get("a")
    ).value
    let clock = ManualClock(now: Date(timeIntervalSince1970: 0))
    clock.advance(by: 5)
    XCTAssertEqual(real, "real")
    XCTAssertEqual(scripted.statusCode, 201)
    XCTAssertEqual(clock.now.timeIntervalSince1970, 5)
  }
}
