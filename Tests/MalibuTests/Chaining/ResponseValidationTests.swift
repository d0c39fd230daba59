import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct ResponseValidationTests {
  @Test(arguments: [(200, "GET"), (201, "POST"), (204, "GET"), (205, "GET"), (200, "HEAD")])
  func anEmptyReplyIsValid(status: Int, method: String) async throws {
    let server = try LoopbackServer { _ in .status(status) }
    let request = Request(method: .init(rawValue: method), resource: "a", headers: ["Accept": "text/html"])
    let valid = client(for: server.url).request(request).validate()
    #expect(try await valid.toData().value.isEmpty)
    #expect(try await valid.toString().value.isEmpty)
    #expect(try await valid.decode(using: [Int]?.self).value == nil)
    #expect(try await failure(of: valid.decode(using: [Int].self)).kind == .emptyBody)
    server.stop()
  }

  @Test(arguments: [
    ("application/json", "Application/JSON; charset=utf-8", true), ("TEXT/*;q=0.1", "text/html", true),
    ("text/html, application/json;q=0.5", "application/json", true), ("*/*", "", true),
    ("text/*", "", false), ("application/json", "text/html", false),
  ])
  func matchesMediaTypes(accept: String, type: String, isValid: Bool) async throws {
    let field = type.isEmpty ? "" : "Content-Type: \(type)\r\n"
    let server = try LoopbackServer { _ in .raw("HTTP/1.1 200 OK\r\n\(field)Content-Length: 1\r\n\r\nx") }
    let reply = client(for: server.url).request(.get("a", headers: ["Accept": accept]))
    for promise in [reply.validate(), reply.validate(contentTypes: [accept])] {
      if isValid {
        #expect(try await promise.value.statusCode == 200)
      } else {
        #expect(try await failure(of: promise).kind == .unacceptableContentType)
      }
    }
    server.stop()
  }

  @Test(arguments: [
    ("application/json", ["application/vnd.api+json"], true),
    ("application/xml", ["application/atom+xml"], true),
    ("application/vnd.github+json", ["application/json"], true),
    ("application/json", ["application/json-seq"], false),
    ("application/ld+json", ["application/problem+json"], false),
    ("application/xml", ["image/svg+xml"], false),
    ("application/json", ["text/html", "application/json, application/json", "*/*"], true),
  ])
  func acceptAllowsATypeOfTheSameSyntax(accept: String, types: [String], isValid: Bool) async throws {
    let response = Response(
      request: try PreparedRequest(url: "http://127.0.0.1", headers: ["Accept": accept]), statusCode: 200,
      headers: Headers(types.map { ("Content-Type", $0) }), data: Data([1]))
    #expect(
      try await kind(of: Promise(value: response).validate()) == (isValid ? nil : .unacceptableContentType))
  }

  @Test func aStatusErrorCarriesTheBody() async throws {
    let server = try LoopbackServer { _ in .text("no such book", status: 404) }
    let reply = client(for: server.url).request(.get("a"))
    let error = try await failure(of: reply.validate())
    #expect(error.kind == .unacceptableStatusCode && error.response?.data == Data("no such book".utf8))
    #expect(error.description.contains("GET \(server.url)/a"))
    #expect(try await reply.validate(statusCodes: [404]).value.statusCode == 404)
  }

  @Test func aValidatorsOwnErrorIsNotWrapped() async throws {
    struct Refusal: Validating, Error {
      func validate(_ response: Response) throws { throw self }
    }
    let reply = Promise(
      value: Response(request: try PreparedRequest(url: "http://127.0.0.1"), statusCode: 200))
    await #expect(throws: Refusal.self) { try await reply.validate(using: Refusal()).value }
  }
}
