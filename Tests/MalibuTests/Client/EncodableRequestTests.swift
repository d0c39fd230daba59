import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct EncodableRequestTests {
  private struct Filter: Encodable {
    var addedAt = Date(timeIntervalSince1970: 0)
    var isNew = true
    var rating = 0.1
  }

  @Test(arguments: [ContentType.json, .formURLEncoded, .multipartFormData], [false, true])
  func modelsFollowTheEncodersStrategies(type: ContentType, isStored: Bool) async throws {
    let encoder = JSONEncoder()
    encoder.keyEncodingStrategy = .convertToSnakeCase
    encoder.dateEncodingStrategy = .iso8601
    var request = Request.post("a", contentType: type, storePolicy: isStored ? .offline : .unspecified)
    request.encoder = encoder
    request.body = .encodable(Filter())
    request.queryModel = Filter()
    let rig = try OfflineRig()
    if isStored {
      try await OfflineRig.expectStored(rig.api.load(TypedRequest<Void>(request)).then { $0.response })
    }
    let server = try rig.serve()
    if isStored { try await rig.replay() } else { _ = try await rig.api.request(request).value }
    let sent = try #require(try await server.waitForRequests(1).first)
    let form = "added_at=1970-01-01T00%3A00%3A00Z&is_new=true&rating=0.1"
    let expected: [ContentType: String] = [
      .json: #""is_new":true"#, .formURLEncoded: form, .multipartFormData: "name=\"is_new\"\r\n\r\ntrue",
    ]
    #expect(sent.query == form)
    #expect(sent.text.contains(try #require(expected[type])))
  }

  @Test func aQueryNeedsAnObject() async throws {
    var request = Request.get("a")
    request.queryModel = [1, 2]
    let rig = try OfflineRig()
    #expect(try await failure(of: rig.api.request(request)).kind == .invalidRequest)
  }
}
