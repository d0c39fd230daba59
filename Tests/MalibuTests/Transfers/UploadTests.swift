import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct UploadTests {
  private func chunks(_ texts: String...) -> AsyncStream<Data> {
    AsyncStream { continuation in
      for text in texts { continuation.yield(Data(text.utf8)) }
      continuation.finish()
    }
  }

  @Test(arguments: [nil, 6] as [Int64?])
  func anAsyncSequenceIsSent(length: Int64?) async throws {
    let server = try LoopbackServer { _ in .status(200) }
    _ = try await client(for: server.url).request(
      .upload(stream: chunks("ab", "", "cdef"), length: length, to: "a")
    ).value
    let sent = try #require(server.requests.first)
    #expect(sent.text == "abcdef" && sent.headers["Content-Length"] == length.map(String.init))
  }

  @Test(arguments: [-1, 0, 2, 3, 7] as [Int64])
  func aWrongLengthFailsAndNoWholeRequestArrives(length: Int64) async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let upload = Request.upload(stream: chunks("ab", "cdef"), length: length, to: "a")
    #expect(try await failure(of: client(for: server.url).request(upload)).kind == .invalidRequest)
    #expect(server.requests.isEmpty)
  }

  @Test func theSequencesOwnErrorComesThrough() async throws {
    struct Broken: Error {}
    let server = try LoopbackServer { _ in .status(200) }
    let broken = AsyncThrowingStream<Data, any Error> { $0.finish(throwing: Broken()) }
    await #expect(throws: Broken.self) {
      try await client(for: server.url).request(.upload(stream: broken, to: "a")).value
    }
  }

  @Test func aSequenceCannotBeSentTwiceOrStored() async throws {
    let server = try LoopbackServer { _ in .status(200) }
    let api = client(for: server.url)
    var upload = Request.upload(stream: chunks("ab"), to: "a")
    _ = try await api.request(upload).value
    #expect(try await failure(of: api.request(upload)).reason.contains("cannot be read twice"))
    upload = .upload(stream: chunks("ab"), to: "a")
    upload.storePolicy = .durable
    #expect(try await failure(of: api.request(upload)).reason.contains("cannot be stored"))
    #expect(server.requests.count == 1)
  }

  @Test func aMissingOrShrinkingFileFailsWithItsPath() async throws {
    struct Shrinker: Interceptor {
      let file: URL
      func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
        try Data(count: 10).write(to: file)
        return try await next.send(request)
      }
    }
    let folder = try TemporaryFolder()
    let server = try LoopbackServer { _ in .status(200) }
    defer { folder.remove() }
    let file = try folder.write(Data(count: 100), to: "shrinks")
    let api = client(for: server.url) { $0.interceptors = [Shrinker(file: file)] }
    for url in [folder.file("missing"), folder.url, file] {
      let error = try await failure(of: api.request(.upload(file: url, to: "a")))
      #expect(error.kind == .invalidRequest && error.reason.contains(url.path))
    }
    #expect(server.requests.isEmpty)
  }

  @Test(.enabled(if: Httpbin.isAvailable, "httpbin is not installed"))
  func namesCannotCorruptAPartAndAnEmptyFileIsStillAFile() async throws {
    struct Echo: Decodable { let form, files: [String: String] }
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    var form = MultipartForm()
    form.append("one", name: "a\"\r\nX-Evil: 1\\")
    form.append(data: Data("two".utf8), name: "plain")
    form.append(file: try folder.write("three", to: "ü\"\n.txt"), name: "größe")
    form.append(file: try folder.write("", to: "empty.txt"), name: "empty")
    let echo = try await client(for: Httpbin.shared().url).request(.upload(multipart: form, to: "post"))
      .validate().decode(using: Echo.self).value
    #expect(echo.form.values.sorted() == ["one", "two"] && echo.form["plain"] == "two")
    #expect(echo.files == ["größe": "three", "empty": ""])
  }
}
