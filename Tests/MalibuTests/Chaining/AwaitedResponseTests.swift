import Foundation
import Malibu
import Testing

/// The steps of a chain, on a `Response` that has been awaited.
@Suite struct AwaitedResponseTests {
  struct Book: Decodable, Equatable { let title: String }

  struct Length: Serializing {
    func serialize(_ response: Response) -> Int { response.data.count }
  }

  private func response(_ status: Int = 200, _ body: String, type: String = "application/json") throws
    -> Response
  {
    Response(
      request: try PreparedRequest(url: "http://127.0.0.1/", headers: ["Accept": "application/json"]),
      statusCode: status, headers: ["Content-Type": type], data: Data(body.utf8))
  }

  private func kind(_ step: () throws -> some Any) -> NetworkError.Kind? {
    #expect(throws: NetworkError.self) { try step() }?.kind
  }

  @Test func givesEachKindOfValue() throws {
    let list = try response(200, #"[{"title":"Dune"}]"#)
    #expect(try list.validate().decode(using: [Book].self) == [Book(title: "Dune")])
    #expect(try list.toJsonArray().first?["title"] as? String == "Dune")
    #expect(try list.toString() == #"[{"title":"Dune"}]"# && list.toData() == list.data)
    #expect(try list.serialize(using: Length()) == 18)
    #expect(try response(200, #"{"n":1}"#).toJsonDictionary()["n"] as? Int == 1)
    #expect(kind(list.toJsonDictionary) == .decoding)
  }

  @Test func validatesStatusesAndTypes() throws {
    let missing = try response(404, "{}")
    let page = try response(200, "<p>", type: "text/html")
    #expect(!missing.isSuccess && page.isSuccess)
    #expect(kind { try missing.validate() } == .unacceptableStatusCode)
    #expect(kind { try missing.validate(statusCodes: ..<400) } == .unacceptableStatusCode)
    #expect(try missing.validate(statusCodes: [404]).validate(statusCodes: 400..<500) === missing)
    #expect(kind { try page.validate() } == .unacceptableContentType)
    #expect(kind { try page.validate(contentTypes: ["image/*"]) } == .unacceptableContentType)
    #expect(try page.validate(contentTypes: ["text/*"]) === page)
  }
}
