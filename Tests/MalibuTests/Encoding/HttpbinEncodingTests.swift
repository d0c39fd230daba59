import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.enabled(if: Httpbin.isAvailable, "httpbin is not installed"))
struct HttpbinEncodingTests {
  private static let awkward = "a+b c&d=#% é\"\\\r\n"

  private func echo(of request: Request) async throws -> [String: any Sendable] {
    try await client(for: Httpbin.shared().url).request(request).validate().toJsonDictionary().value
  }

  @Test(arguments: [(ContentType.query, "args"), (.formURLEncoded, "form"), (.multipartFormData, "form")])
  func valuesSurvive(type: ContentType, section: String) async throws {
    let parameters: [String: Any] = [
      "text": Self.awkward, "a+b c&d=#%": 1, "flag": true, "big": Int64.max, "some": Int?.some(2) as Any,
      "none": Int?.none as Any, "nested": ["key": 0.5],
    ]
    let expected = [
      "text": Self.awkward, "a+b c&d=#%": "1", "flag": "true", "big": "9223372036854775807", "some": "2",
      "nested[key]": "0.5",
    ]
    let echo = try await echo(of: .post("anything", contentType: type, parameters: parameters))
    #expect(echo[section] as? [String: String] == expected)
  }

  @Test func jsonKeepsItsTypes() async throws {
    let parameters: [String: Any] = ["one": 1, "flag": true, "big": Int64.max, "text": Self.awkward + "\0"]
    let json = try #require(
      try await echo(of: .post("post", parameters: parameters))["json"] as? [String: Any])
    #expect(json["one"] as? Int == 1 && json["flag"] as? Bool == true && json["big"] as? Int == .max)
    #expect(json["text"] as? String == Self.awkward + "\0")
  }

  @Test func aFormCarriesFilesAndALength() async throws {
    var form = MultipartForm()
    form.append("Dune", name: "title")
    form.append(data: Data([0, 255, 13, 10]), name: "cover", fileName: "c\".png", mimeType: "image/png")
    form.append(file: try TemporaryFolder().write("sand", to: "text.txt"), name: "text")
    let echo = try await echo(of: .upload(multipart: form, to: "post").adding(parameters: ["year": 1965]))
    #expect(echo["form"] as? [String: String] == ["title": "Dune", "year": "1965"])
    #expect(
      echo["files"] as? [String: String] == ["cover": "data:image/png;base64,AP8NCg==", "text": "sand"])
    #expect((echo["headers"] as? [String: String])?["Content-Length"] != nil)
  }
}
