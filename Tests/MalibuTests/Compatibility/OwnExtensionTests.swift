import Malibu
import Testing

/// What programs wrote before `Response` had steps of these names.
extension Response {
  fileprivate struct OwnError: Error {}

  fileprivate func validate() throws { throw OwnError() }
  fileprivate func toString() -> String? { "own" }
  fileprivate func toJsonDictionary() -> [String: Any]? { ["own": 1] }
}

@Suite struct OwnExtensionTests {
  @Test func aProgramsOwnStepsStillWin() throws {
    let response = Response(request: try PreparedRequest(url: "http://127.0.0.1/"), statusCode: 200)
    let (text, object) = (response.toString(), response.toJsonDictionary())
    #expect(text == "own" && object?.count == 1)
    #expect(throws: Response.OwnError.self) {
      try response.validate()
      Issue.record()
    }
  }
}
