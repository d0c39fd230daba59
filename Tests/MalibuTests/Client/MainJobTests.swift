import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct MainJobTests {
  struct Book: Codable, Equatable {
    let title: String
  }

  @Test func validatesAndDecodes() async throws {
    let server = try LoopbackServer { _ in .json(#"[{"title":"Dune"}]"#) }
    let books = try await client(for: server.url).request(.get("books", parameters: ["page": 1]))
      .validate().decode(using: [Book].self).value
    #expect(books == [Book(title: "Dune")])
    #expect(server.requests.map(\.target) == ["/books?page=1"])
  }

  @Test func storesWhileTheServerIsDownAndReplaysWithAnotherClient() async throws {
    let port = try LoopbackServer.ReservedPort()
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let add = Request.post("books", parameters: ["title": "Dune"], storePolicy: .offline)
    let error = try await failure(of: client(for: port.url, in: folder).request(add))
    #expect(error.kind == .unreachable && error.isStored && !error.wasSent)

    let server = try LoopbackServer(port: port.port) { _ in .status(201) }
    let report = try await client(for: port.url, in: folder).replay().value
    #expect(report.delivered.map(\.statusCode) == [201] && report.remaining == 0)
    #expect(server.requests.map(\.text) == [#"{"title":"Dune"}"#])
  }

  @Test(.enabled(if: Nginx.isAvailable, "nginx is not installed"))
  func speaksHTTP2OverTLS() async throws {
    let nginx = try await Nginx.shared()
    let api = client(for: nginx.http2Url) {
      $0.tls.trustedCertificates = nginx.trustedCertificates
      $0.httpVersion = .http2
    }
    let response = try await api.request(.get("gzip")).value
    #expect(response.metrics.httpVersion == "HTTP/2")
    #expect(response.headers["Content-Encoding"] == "gzip" && response.data == Data(Nginx.longText.utf8))
  }
}
