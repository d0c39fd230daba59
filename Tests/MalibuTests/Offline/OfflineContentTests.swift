import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.onEveryStore) struct OfflineContentTests {
  private static func samples(file: URL) -> [Request] {
    let values: [String: Any] = [
      "flag": true, "one": 1, "least": Int64.min, "most": UInt64.max, "third": 1.0 / 3,
      "tiny": Double.leastNonzeroMagnitude,
      "price": Decimal(1999) / 100, "text": "1\n\u{0}é", "list": [[1], []], "map": ["null": NSNull()],
      "none": [String: Int](),
    ]
    var deep: [String: Any] = ["leaf": 1]
    for _ in 0..<125 { deep = ["in": deep] }
    var patch = Request.patch("a%2Fb?x=1", parameters: values, headers: ["X-Mine": "1"])
    patch.query = ["y": [1, 2]]
    var model = Request.put("model")
    model.body = .encodable(["title": "Dune"])
    var form = MultipartForm()
    form.append("Dune", name: "title")
    form.append(data: Data([0, 10, 255]), name: "cover", fileName: "c.png", mimeType: "image/png")
    form.append(file: file, name: "text")
    return [
      patch, model, .post("deep", parameters: deep), .delete("query", parameters: ["on": false, "q": "a b"]),
      .post("form", contentType: .formURLEncoded, parameters: ["a": [1, 2]]),
      Request(method: Request.Method(rawValue: "PROPFIND"), resource: "odd"),
      .upload(data: Data([10, 0, 255]), to: "data"), .upload(data: Data(), to: "empty"),
      .upload(file: file, to: "file"),
      .upload(multipart: form, to: "parts"),
      .upload(multipartParameters: ["a": 1, "b": Data([1])], to: "fields"),
    ]
  }

  /// All that a server sees, but for the key and the boundary, whose text and length are random.
  private func summary(of request: LoopbackServer.Request) -> String {
    let fields = request.headers.filter { !["Idempotency-Key", "Content-Length"].contains($0.name) }.map {
      "\($0.name): \($0.value)"
    }
    let body = String(request.body.map { Character(Unicode.Scalar($0)) })
    let whole = "\(request.method) \(request.target) \(fields.sorted()) \(body)"
    let type = (request.headers["Content-Type"] ?? "").components(separatedBy: "boundary=")
    return type.count == 2 ? whole.replacingOccurrences(of: type[1], with: "") : whole
  }

  @Test func aReplayedRequestIsTheOneThatWouldHaveBeenSent() async throws {
    let rig = try OfflineRig()
    let file = try TemporaryFolder().write("the text", to: "notes.txt")
    let server = try rig.serve()
    let requests = Self.samples(file: file)
    for request in requests { _ = try await rig.api.request(request).value }
    try await rig.fill(
      requests.map { plain in
        var request = plain
        request.storePolicy = .durable
        return request
      })
    try FileManager.default.removeItem(at: file)
    #expect(try await rig.anotherClient().replay().value.delivered.count == requests.count)
    let seen = server.requests.map(summary)
    for (direct, replayed) in zip(seen, seen.dropFirst(requests.count)) { #expect(direct == replayed) }
    #expect(try rig.copies.isEmpty)
  }

  @Test(.onlySQLite) func secretsStayOffTheDiskAndFilesArePrivate() async throws {
    let rig = try OfflineRig { $0.headers = ["X-Api-Key": "SECRET"] }
    rig.api.authenticate(bearerToken: "SECRET")
    try await rig.fill("bound")
    rig.store.account = "ada"
    try rig.store.adopt { _ in true }
    rig.api.beforeEach = { $0.adding(parameters: ["p": "SECRET"], headers: ["X-Hook": "SECRET"]) }
    let file = try TemporaryFolder().write("text", to: "a.txt")
    try await OfflineRig.expectStored(rig.api.request(.upload(file: file, to: "a", storePolicy: .offline)))
    rig.api.authenticate(bearerToken: "SECRET-2")
    let server = try rig.serve { _ in .status(400, headers: ["Set-Cookie": "id=SECRET"]) }
    try await rig.replay()
    #expect(server.requests.map { $0.headers["Authorization"] } == ["Bearer SECRET-2", "Bearer SECRET-2"])
    #expect(try rig.files.filter { $0.pathExtension == "lock" }.count == 2 && rig.copies.count == 1)
    for url in try rig.contents {
      let (isFile, mode) = try OfflineRig.status(of: url)
      #expect(mode == (isFile ? 0o600 : 0o700), "\(url)")
      if isFile { #expect(try Data(contentsOf: url).range(of: Data("SECRET".utf8)) == nil, "\(url)") }
    }
  }

  @Test func aRequestThatCouldNeverBeSentIsNotStored() async throws {
    let rig = try OfflineRig()
    let requests: [Request] = [
      .post("a", parameters: ["n": Double.nan], storePolicy: .durable),
      .post("a", headers: ["X": "a\r\nb"], storePolicy: .durable),
      .upload(file: rig.folder.file("missing"), to: "a", storePolicy: .durable),
    ]
    for request in requests {
      try await OfflineRig.expectNotStored(rig.api.request(request), .invalidRequest)
    }
    #expect(try rig.contents.isEmpty)
  }
}
