import Foundation
import MalibuStorage

/// Brings one body to one file, going on from an earlier attempt where that is safe (RFC 9110 §13.1.5, §14).
struct Download {
  let request: Request
  /// Tells this download's partial file from that of another URL.
  let url: HTTPURL
  let destination: URL?
  let maxSize: Int64
  let progress: ProgressReporter?
  let validate: (Response) throws -> Void
  let open: (Request) async throws -> TypedResponse<ByteStream>

  func run() async throws -> TypedResponse<URL> {
    let place = try DownloadPlace(destination, for: url)
    do {
      return try await run(into: place)
    } catch {
      place.removeIfTemporary()
      throw error
    }
  }

  private func run(into place: DownloadPlace) async throws -> TypedResponse<URL> {
    let mayResume = destination != nil && request.method == .get && request.header("Range") == nil
    let partial = try PartialDownload(at: place.partialFile, source: url, mayResume: mayResume)
    defer { partial.leave() }
    let (reply, offset, total) = try await begin(from: partial)
    try await reply.requireSuccess()
    try validate(reply.response)
    if offset == 0 { try partial.restart(at: ResumePoint(reply.response, total: total)) }

    func allow(_ size: Int64) throws {
      guard size > max(0, maxSize) else { return }
      try partial.restart(at: nil)
      throw NetworkError(
        kind: .responseTooLarge, reason: "the file is larger than maxDownloadSize, \(maxSize) bytes")
    }
    try allow(total ?? offset)
    var size = offset
    progress?.report(TransferProgress(.download, completed: size, total: total))
    for try await chunk in reply.body {
      size += Int64(chunk.count)
      try allow(size)
      try partial.append(chunk)
      progress?.report(TransferProgress(.download, completed: size, total: total))
    }
    if let total, size != total {
      let kind: NetworkError.Kind = size < total ? .connectionLost : .invalidResponse
      throw NetworkError(kind: kind, reason: "the server sent \(size) of \(total) bytes")
    }
    try Task.checkCancellation()
    let file = place.file(for: reply.response)
    try partial.move(to: file)
    return TypedResponse(body: file, response: reply.response)
  }

  /// The reply, where in the file its body belongs, and the file's size if that is known.
  private func begin(from partial: PartialDownload) async throws -> (TypedResponse<ByteStream>, Int64, Int64?)
  {
    var whole = request
    // They are to judge the whole file, not a range or a refusal of one.
    whole.validators = []
    // Ranges count compressed bytes, which are not the ones on disk.
    if whole.header("Accept-Encoding") == nil { whole.headers["Accept-Encoding"] = "identity" }
    if let (point, offset) = try partial.resumePoint() {
      let reply = try await open(
        whole.adding(headers: ["Range": "bytes=\(offset)-", "If-Range": point.validator]))
      guard [206, 416].contains(reply.response.statusCode) else { return try fromStart(reply) }
      if let total = point.total(ifContinuedBy: reply.response, at: offset) {
        return (
          TypedResponse(body: reply.body, response: reply.response.asWhole(length: total)), offset, total
        )
      }
      reply.body.close()
    }
    return try fromStart(await open(whole))
  }

  private func fromStart(_ reply: TypedResponse<ByteStream>) throws -> (
    TypedResponse<ByteStream>, Int64, Int64?
  ) {
    let response = reply.response
    guard response.statusCode != 206 || response.request.headers["Range"] != nil else {
      throw NetworkError(kind: .invalidResponse, reason: "the server sent a range that was not asked for")
    }
    let hasStatedSize =
      !response.isCompressed && response.request.method != .head && response.statusCode != 204
    let stated = response.headers.members(of: "Content-Length").first.flatMap { Int64($0) }
    return (reply, 0, hasStatedSize ? stated.flatMap { $0 >= 0 ? $0 : nil } : nil)
  }
}

extension Response {
  var isCompressed: Bool {
    headers.members(of: "Content-Encoding").contains { !$0.equalsIgnoringCase("identity") }
  }

  /// A 206 as the 200 that it completes, so that callers need not know about the interruption.
  fileprivate func asWhole(length: Int64) -> Response {
    with(data: data) { whole in
      whole.statusCode = 200
      whole.headers["Content-Range"] = nil
      whole.headers["Content-Length"] = String(length)
    }
  }
}
