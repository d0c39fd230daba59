import Foundation
import Malibu
import MalibuTesting
import TestSupport

/// A small tus server on loopback, whose answers a test can replace.
final class TusServer: Sendable {
  /// Gives a reply in place of the usual one, or `nil`. `keep` stores so many bytes of a PATCH.
  typealias Fault =
    @Sendable (_ request: LoopbackServer.Request, _ keep: (Int) -> Void) throws -> LoopbackServer.Reply?

  let server: LoopbackServer
  let fault = Locked<Fault?>(nil)
  /// The bytes of each upload, by path.
  let uploads = Locked<[String: Data]>([:])

  init(locationPrefix: String = "") throws {
    server = try LoopbackServer { [fault, uploads] request in
      func keep(_ count: Int) { uploads.withLock { $0[request.path]?.append(request.body.prefix(count)) } }
      if let reply = try fault.value?(request, keep) { return reply }
      guard request.headers["Tus-Resumable"] == "1.0.0" else { return .status(412) }
      if request.method == "POST" {
        let path = "/files/\(request.number)"
        uploads.withLock { $0[path] = Data() }
        return .status(201, headers: ["Location": locationPrefix + path])
      }
      guard let offset = uploads.value[request.path]?.count else { return .status(404) }
      switch request.method {
      case "HEAD":
        return .status(200, headers: ["Upload-Offset": "\(offset)", "Cache-Control": "max-age=600"])
      case "DELETE":
        uploads.withLock { $0[request.path] = nil }
        return .status(204)
      default:
        guard request.headers["Content-Type"] == "application/offset+octet-stream" else {
          return .status(415)
        }
        guard request.headers["Upload-Offset"] == "\(offset)" else { return .status(409) }
        keep(request.body.count)
        return .status(204, headers: ["Upload-Offset": "\(offset + request.body.count)"])
      }
    }
  }

  var requests: [LoopbackServer.Request] { server.requests }
  var texts: [String] { uploads.value.values.map { String(decoding: $0, as: UTF8.self) }.sorted() }

  /// The requests so far, such as `POST PATCH@0 HEAD`.
  var log: String {
    requests.map { $0.method + ($0.headers["Upload-Offset"].map { "@" + $0 } ?? "") }.joined(separator: " ")
  }

  func interfere(_ fault: Fault?) { self.fault.withLock { $0 = fault } }

  /// Replaces the replies to the requests with these numbers.
  func answer(_ replies: [Int: LoopbackServer.Reply]) { interfere { request, _ in replies[request.number] } }
}

/// A file of ten bytes, a server to send it to, and clients that share a data folder.
struct UploadRig: Sendable {
  static let text: String = "0123456789"

  let folder: TemporaryFolder
  let file: URL
  let tus: TusServer

  init(locationPrefix: String = "") throws {
    folder = try TemporaryFolder()
    tus = try TusServer(locationPrefix: locationPrefix)
    file = try folder.write(Self.text, to: "film.bin")
  }

  var dataFolder: URL { folder.file("data") }
  var request: Request { .upload(resumable: file, to: "files", chunkSize: 4) }

  var records: [URL] {
    get throws {
      try FileManager.default.subpathsOfDirectory(atPath: folder.path).filter { $0.contains("/uploads/") }
        .map(folder.file)
    }
  }

  /// A client that retries twice, without waiting.
  func launch(
    _ preset: SessionConfiguration = .default, transport: (any Transport)? = nil,
    delegate: (any SessionDelegate)? = nil,
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) -> Networking<Request> {
    var settings = preset
    settings.name = "probe"
    settings.directory = dataFolder
    settings.baseUrl = tus.server.url
    settings.retryPolicy = RetryPolicy(count: 2, backoff: Backoff(initial: 0, maximum: 0))
    configure(&settings)
    return Networking(sessionConfiguration: settings, sessionDelegate: delegate, transport: transport)
  }

  /// Leaves an upload whose first chunk has arrived, after three requests.
  func interrupt(_ given: Request? = nil, on api: Networking<Request>? = nil) async throws {
    tus.answer([3: .status(403)])
    let status = try await (api ?? launch()).request(given ?? request).value.statusCode
    guard status == 403 else { throw SetUpError("The upload was not interrupted: \(tus.log)") }
  }
}
