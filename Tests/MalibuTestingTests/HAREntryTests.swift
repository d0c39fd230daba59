import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct HAREntryTests {
  private func replay(_ entries: String...) throws -> Networking<Request> {
    let text = #"{"log":{"entries":[\#(entries.joined(separator: ","))]}}"#
    return client(over: try ReplayTransport(data: Data(text.utf8), named: "a"), base: "https://a.example")
  }

  private func harEntry(at target: String = "a", post: String? = nil, _ response: String) -> String {
    let method = post.map { #""POST","postData":{\#($0)}"# } ?? #""GET""#
    return
      #"{"request":{"url":"https://a.example/\#(target)","method":\#(method)},"response":{"status":200,\#(response)}}"#
  }

  private func text(_ body: String) -> String { #""content":{"text":"\#(body)"}"# }

  @Test func aNumberRecordedWithAnExponentMatchesItsDigits() async throws {
    let body =
      #""mimeType":"application/json","text":"{\"a\":1.5e+21,\"b\":1.2345678901234566e-07,\"c\":1.50}""#
    let api = try replay(harEntry(at: "a?n=5e-05", post: body, text("found")))
    var request = Request.post("a", parameters: ["a": 1.5e21, "b": 1.2345678901234566e-07, "c": 1.5])
    request.query = ["n": 0.00005]
    #expect(try await api.request(request).toString().value == "found")
  }

  @Test(arguments: [
    #""content":{"size":-1}"#, #""content":{"size":9,"text":""}"#, #""content":{"mimeType":"text/html"}"#,
    #""content":{"size":0,"comment":"left out"}"#, #""headers":[{"name":"Content-Type","value":"a/b"}]"#,
    #""content":{"size":0},"headers":[{"name":"content-length","value":"9"}]"#,
  ])
  func aBodyThatWasNotExportedIsRefusedByName(response: String) async throws {
    let api = try replay(harEntry(at: "b", text("")), harEntry(at: "a?token=1", response))
    let reason = try await failure(of: api.request(.get("a?token=1"))).reason
    #expect(
      reason.contains("entry 2 (https://a.example/a?token=REDACTED)") && reason.contains("without its body"))
  }

  @Test(arguments: [
    #""content":{"size":0,"mimeType":"text/html"}"#, #""content":{"text":""}"#, #""headers":[]"#,
    #""content":{"size":-1},"headers":[{"name":"Content-Length","value":"0"}]"#,
  ])
  func anEmptyBodyIsReplayed(response: String) async throws {
    #expect(try await replay(harEntry(response)).request(.get("a")).validate().value.data.isEmpty)
  }

  @Test(arguments: ["a b&c+", "a+b%26c%2B"]) func paramsStandForAForm(value: String) async throws {
    func form(_ value: String) -> String {
      #""mimeType":"application/x-www-form-urlencoded","params":[{"name":"q","value":"\#(value)"}]"#
    }
    let api = try replay(harEntry(post: form("other"), text("1")), harEntry(post: form(value), text("2")))
    func post(_ value: String) -> NetworkPromise {
      api.request(.post("a", contentType: .formURLEncoded, parameters: ["q": value]))
    }
    #expect(try await post("a b&c+").toString().value == "2")
    #expect(try await failure(of: post("third")).reason.contains("another body"))
  }

  @Test func maskedAndExactEntriesAreUsedInTheirOrder() async throws {
    let api = try replay(
      harEntry(at: "a?k=REDACTED-1", text("1")), harEntry(at: "a?k=x", text("2")),
      harEntry(at: "REDACTED-2?k=x", text("3")),
      harEntry(at: "a?k=y", text("4")))
    var bodies = ""
    for value in ["x", "x", "x", "x", "y", "z"] {
      bodies += try await api.request(.get("a?k=" + value)).toString().value
    }
    #expect(bodies == "123341")
  }

  @Test func secretsThatOverlapOrBeginAlikeAreAllMasked() async throws {
    let server = try LoopbackServer { _ in .text("<abcdefgh-1234567> <abcdefgh-12> é") }
    let recorder = RecordingTransport()
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let headers: Headers = ["A-Token": "abcdefgh", "B-Token": "abcdefgh-12", "C-Token": "h-1234567"]
    let request = try PreparedRequest(url: server.url.absoluteString, headers: headers)
    _ = try await recorder.send(request).body.collect()
    try recorder.save(to: folder.file("a.har"))
    let body = try await ReplayTransport(file: folder.file("a.har")).send(request).body.collect()
    #expect(String(decoding: body, as: UTF8.self) == "<REDACTED-2REDACTED-3> <REDACTED-2> é")
  }
}
