import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.timeLimit(.minutes(3))) struct RawBodyTests {
  private struct Rebuilding: Interceptor {
    func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
      try await next.send(PreparedRequest(url: request.url, headers: request.headers))
    }
  }

  private let gzip = Data(base64Encoded: "H4sIAAAAAAACA8tIzcnJBwCGphA2BQAAAA==") ?? Data()
  private let hello = Data("hello".utf8)
  private let folder: TemporaryFolder

  init() throws { folder = try TemporaryFolder() }

  private func raw(_ request: Request) -> Request {
    var request = request
    request.decompresses = false
    return request
  }

  private func serve(_ extra: Headers = [:]) throws -> LoopbackServer {
    try LoopbackServer { [gzip] request in
      let headers = Headers([("Content-Encoding", "gzip")] + extra)
      return request.headers["Range"] == nil
        ? .data(gzip, headers: headers) : .data(gzip.prefix(5), status: 206, headers: headers)
    }
  }

  @Test(
    arguments: [
      ("a", "Content-Type", "application/gzip", true), ("a", "Content-Type", "application/x-gzip", true),
      ("x.tar.gz", "Content-Type", "application/x-tar", true),
      ("a", "Content-Disposition", "attachment; filename=x.TGZ", true),
      ("x.tar", "Content-Type", "application/x-tar", false),
    ], [false, true])
  func aGzipFileIsSavedAsItCame(sample: (String, String, String, Bool), usesLibcurl: Bool) async throws {
    let (path, name, value, isKept) = sample
    let server = try serve([name: value])
    let api = client(for: server.url) { $0.decodesBrotliAndZstd = usesLibcurl }
    let file = try await api.download(.get(path), to: folder.file("saved")).value.body
    #expect(try Data(contentsOf: file) == (isKept ? gzip : hello))
    #expect(try await api.request(.get(path)).value.data == hello)
    #expect(server.requests.count == 2)
  }

  @Test func aDownloadStillHasLibcurlUndoACodingThatItDidNotAskFor() async throws {
    let brotli = try #require(Data(base64Encoded: "CwKAaGVsbG8D"))
    let server = try LoopbackServer { _ in .data(brotli, headers: ["Content-Encoding": "br"]) }
    let api = client(for: server.url) { $0.decodesBrotliAndZstd = true }
    let saved = try? await api.download(.get("a"), to: folder.file("saved")).value.body
    // Not every build of libcurl has brotli.
    let expected = (try? await api.request(.get("a")).value.data)
    #expect(try saved.map { try Data(contentsOf: $0) } == expected)
  }

  @Test(arguments: [true, false])
  func aGzipFileIsResumedOnlyInTheSameCoding(isSameCoding: Bool) async throws {
    let headers: Headers = ["Content-Encoding": "gzip", "ETag": "\"1\"", "Content-Length": "25"]
    var rest: Headers = ["ETag": "\"1\"", "Content-Range": "bytes 10-24/25"]
    if isSameCoding { rest["Content-Encoding"] = "gzip" }
    let server = try LoopbackServer(replies: [
      [.head(headers: headers), .raw(gzip.prefix(10)), .close],
      .data(isSameCoding ? Data(gzip.dropFirst(10)) : Data(count: 15), status: 206, headers: rest),
      .data(gzip, headers: headers),
    ])
    let api = client(for: server.url)
    let file = folder.file("saved")
    #expect(try await kind(of: api.download(.get("x.gz"), to: file)) == .connectionLost)
    _ = try await api.download(.get("x.gz"), to: file).value
    #expect(try Data(contentsOf: file) == gzip)
    #expect(server.requests.map { $0.headers["Range"] } == [nil, "bytes=10-"] + (isSameCoding ? [] : [nil]))
  }

  @Test(arguments: [false, true], [false, true])
  func everyKindOfCallCanHaveRawBytes(usesLibcurl: Bool, isRebuilt: Bool) async throws {
    let server = try serve()
    let api = client(for: server.url) {
      $0.decodesBrotliAndZstd = usesLibcurl
      if isRebuilt {
        $0.interceptors = [Rebuilding()]
        $0.networkInterceptors = [Rebuilding()]
      }
    }
    for _ in 1...2 {
      #expect(try await api.request(raw(.get("a"))).value.data == gzip)
      #expect(try await api.request(.get("a")).value.data == hello)
    }
    #expect(try await api.stream(raw(.get("a"))).body.collect() == gzip)
    #expect(
      try await api.request(raw(.get("a", headers: ["Range": "bytes=0-4"]))).value.data == gzip.prefix(5))
    let file = try await api.download(raw(.get("a")), to: folder.file("saved")).value.body
    #expect(try Data(contentsOf: file) == gzip)
    server.stop()
  }

  @Test(arguments: [CachePolicy.useProtocolCachePolicy, .cacheFirstNetworkIfNotFoundOrExpired])
  func theCacheKeepsRawAndDecodedBodiesApart(policy: CachePolicy) async throws {
    let server = try serve(["Cache-Control": "max-age=600"])
    let api = client(for: server.url)
    let request = Request.get("a", cachePolicy: policy)
    for _ in 1...2 {
      #expect(try await api.request(request).value.data == hello)
      #expect(try await api.request(raw(request)).value.data == gzip)
    }
    #expect(server.requests.count == 2)
  }

  @Test func rawAndDecodedRequestsAreNotMerged() async throws {
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { [gzip] _ in
      [.wait(for: gate), .data(gzip, headers: ["Content-Encoding": "gzip"])]
    }
    let api = client(for: server.url) { $0.mergesIdenticalRequests = true }
    let decoded = api.request(.get("a"))
    let kept = api.request(raw(.get("a")))
    _ = try await server.waitForRequests(2)
    gate.open()
    #expect(try await [decoded.value.data, kept.value.data] == [hello, gzip])
  }

  @Test func theChoiceIsStored() async throws {
    let rig = try OfflineRig()
    let request = Request.post("a", storePolicy: .durable)
    try await rig.fill([raw(request), request])
    #expect(try rig.store.pending().map(\.request.decompresses) == [false, true])
  }
}
