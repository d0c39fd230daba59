import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct TypedLoadTests {
  private struct Author: Codable, Equatable, Error { let penName: String }
  private struct Status: ResponseParsing, Decodable {
    let code: Int
    init(response: Response) { code = response.statusCode }
  }
  private struct Profile: TypedRequestConvertible {
    typealias Value = Author
    var request: Request { .get("me") }
  }
  private struct Ping: TypedRequestConvertible {
    typealias Value = Void
    var request: Request { .get("me") }
  }
  private struct Probe: TypedRequestConvertible {
    typealias Value = Status
    var request: Request { .get("me") }
  }

  @Test func unpacksEachKindOfValue() async throws {
    let json = #"{"penName":"Saki"}"#
    let server = try LoopbackServer { _ in .json(json) }
    let api = client(for: server.url)
    try await api.load(Ping()).value.body
    try await api.load(TypedRequest<Void>(.get("a"))).value.body
    #expect(try await api.load(Profile()).value.body.penName == "Saki")
    #expect(try await api.load(Probe()).value.body.code == 200)
    #expect(try await api.load(TypedRequest<Status>(.get("a"))).value.body.code == 200)
    #expect(try await api.load(TypedRequest<String>(.get("a"))).value.body == json)
    #expect(try await api.load(TypedRequest<String>(.get("a"), rootKeys: ["penName"])).value.body == "Saki")
    #expect(try await api.load(TypedRequest<Data>(.get("a"))).value.body == Data(json.utf8))
    #expect(try await api.load(TypedRequest(.get("a")) { $0.data.count }).value.body == 18)
    server.stop()
  }

  @Test func unwrapsAnEnvelopeAndNamesAMissingKey() async throws {
    let server = try LoopbackServer { _ in .json(#"{"data":{"top_author":{"pen_name":"Saki"}}}"#) }
    let api = client(for: server.url)
    let decoder = JSONDecoder()
    decoder.keyDecodingStrategy = .convertFromSnakeCase
    let keys = ["data", "top_author"]
    let model = try await api.load(TypedRequest<Author>(.get("a"), rootKeys: keys, decoder: decoder)).value
    let object = try await api.load(TypedRequest<[String: any Sendable]>(.get("a"), rootKeys: keys)).value
    #expect(model.body.penName == object.body["pen_name"] as? String)
    let errors = [
      try await failure(of: api.load(TypedRequest<Author>(.get("a"), rootKeys: ["data", "x"]))),
      try await failure(
        of: api.load(TypedRequest<[[String: any Sendable]]>(.get("a"), rootKeys: ["data", "x"]))),
    ]
    for error in errors { #expect(error.reason.contains("data.x is missing")) }
    server.stop()
  }

  @Test func needsA2xxAndDecodesTheErrorBody() async throws {
    let server = try LoopbackServer { _ in .json(#"{"penName":"Saki"}"#, status: 422) }
    let reply = client(for: server.url).load(Profile())
    #expect(try await failure(of: reply).response?.decode(using: Author.self).penName == "Saki")
    await #expect(throws: Author(penName: "Saki")) { try await reply.decodeError(using: Author.self).value }
    let other = try await failure(of: reply.decodeError(using: Author.self, rootKeys: ["error"]))
    #expect(other.kind == .unacceptableStatusCode)
    server.stop()
  }

  @Test func aMockForRequestsAnswersATypedOne() async throws {
    let port = try LoopbackServer.ReservedPort()
    let api = client(for: port.url, mocks: MockProvider { _ in Mock(json: ["penName": "Saki"]) })
    #expect(try await api.load(Profile()).value.body.penName == "Saki")
  }
}
