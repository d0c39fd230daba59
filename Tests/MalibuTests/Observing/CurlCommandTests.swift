import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct CurlCommandTests {
  private static let requests: [Request] = [
    .get("it's", parameters: ["a": ["$(b) `c`"]], headers: ["X-A": "it's \"$HOME\" \\", "X-Empty": ""]),
    .head("a"), .delete("a"), .post("a"), .post("a", parameters: ["text": "it's é\n"]),
    .upload(data: Data("@name".utf8), to: "a"), .upload(data: Data(0...255), to: "a", method: .put),
    .upload(multipartParameters: ["a": "100%\r\n"], to: "a"),
    .upload(file: URL(fileURLWithPath: #filePath), to: "a"), part,
  ]

  private static var part: Request {
    var request = Request.put("a")
    request.body = .file(URL(fileURLWithPath: #filePath), range: 7..<30)
    return request
  }

  @Test(.enabled(if: Executable.isAvailable("curl"), "curl is not installed"), arguments: requests.indices)
  func sendsTheSameRequest(index: Int) async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let response = try await client(for: server.url).request(Self.requests[index]).value
    let command = response.request.curlCommand(hiding: .off)
    _ = try await ChildProcess.output(
      of: Executable.installed("sh"), ["-c", command], environment: ["no_proxy": "*"])
    let requests = try await server.waitForRequests(2)
    let ours = requests[0]
    let theirs = requests[1]
    #expect(ours.method == theirs.method && ours.target == theirs.target && ours.body == theirs.body)
    for (name, _) in response.request.headers { #expect(ours.headers[name] == theirs.headers[name]) }
  }

  private func command(for request: Request) async throws -> String {
    let api = client(for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in Mock() })
    return try await api.request(request).value.request.curlCommand()
  }

  @Test(arguments: [
    #"{"password":"hunter2","note":"\ud83c"}"#, #"{"password":"hunter2",}"#, #"[{"token" : "hunter2"#,
    "{\"credentials\": {\n\"a\": \"hunter2\"},\n",
  ])
  func hidesSecretsInUnusualAndInvalidJSON(text: String) async throws {
    let command = try await command(for: .upload(data: Data(text.utf8), to: "a"))
    #expect(command.contains("REDACTED") && !command.contains("hunter2"))
  }

  @Test(
    arguments: [
      "<a><user>lem</user><password>hunter2</password></a>",
      #"<?xml version="1.0"?><s:A><w:Password Type="a>b">hunter2</w:Password ><u>lem</u></s:A>"#,
      "<a><secret><![CDATA[<b>hunter2]]></secret><token/><u>lem</u></a>", "<a user='lem' apiKey='hunter2'/>",
      #"<a><p value="hunter2" name="password"/><p name="pin">hunter2</p><p name="user">lem</p></a>"#,
      "<u>lem</u><credentials><one>hunter2</one>", "{\"user\":\"lem\"}\n{\"token\":\"hunter2\"}\n",
    ], [SavedForm.plain, .marked, .utf16LittleEndian])
  func hidesSecretsInXMLAndLinesOfJSON(text: String, form: SavedForm) async throws {
    let command = try await command(for: .upload(data: form.bytes(of: text), to: "a"))
    #expect(command.contains("lem") && command.contains("REDACTED") && !command.contains("hunter2"))
  }

  @Test func hidesSecretsInAFormWithFiles() async throws {
    var form = MultipartForm()
    form.append("hunter2", name: "password")
    form.append(file: URL(fileURLWithPath: #filePath), name: "text")
    form.append(#"{"user":"lem","token":"hunter2"}"#, name: "metadata")
    let command = try await command(for: .upload(multipart: form, to: "a"))
    #expect(command.contains("lem") && command.contains(#filePath) && !command.contains("hunter2"))
  }

  @Test(arguments: [ContentType.query, .json, .formURLEncoded, .multipartFormData])
  func hidesSecretsByDefault(type: ContentType) async throws {
    let api = client(for: try LoopbackServer.ReservedPort().url, mocks: MockProvider { _ in Mock() })
    api.authenticate(bearerToken: "hunter2")
    let request = Request.post("a", contentType: type, parameters: ["password": "hunter2", "user": "lem"])
    let command = try await api.request(request).value.request.curlCommand()
    #expect(command.contains("lem") && !command.contains("hunter2"))
  }
}
