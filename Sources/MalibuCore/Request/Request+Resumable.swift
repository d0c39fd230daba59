import Foundation

extension Request {
  /// Sends a file to a tus 1.0 server in chunks, and goes on from the server's offset after a failure.
  ///
  ///     let response = try await api.request(.upload(resumable: video, to: "files")).validate().value
  ///     print(response.url)
  ///
  /// Repeating an unfinished upload resumes it, in any process. The response is a success only when the server
  /// has the whole file, and its `url` is then the upload's.
  /// - Parameters:
  ///   - file: The file to send.
  ///   - resource: Where the server creates uploads.
  ///   - metadata: Sent as `Upload-Metadata`. A key is printable ASCII with no space or comma.
  ///   - chunkSize: The most bytes in one request.
  ///   - headers: Sent with each request.
  ///   - storePolicy: Under either policy, the upload is stored with a copy of its file before it starts.
  /// - Returns: The request.
  public static func upload(
    resumable file: URL, to resource: some URLStringConvertible, metadata: [String: String] = [:],
    chunkSize: Int = 4 << 20, headers: [String: String] = [:], storePolicy: StorePolicy = .unspecified
  ) -> Request {
    var request = Request(
      method: .post, resource: resource, contentType: .custom("application/offset+octet-stream"),
      headers: headers, storePolicy: storePolicy)
    request.body = .resumable(ResumableFile(url: file, metadata: metadata, chunkSize: chunkSize))
    return request
  }

  /// Has the server delete the unfinished resumable upload that was begun with these arguments, and forgets it.
  ///
  /// The file need not exist any more. If there is no such upload, or it is running, the request fails with
  /// `.invalidRequest`.
  public static func deleteUpload(
    resumable file: URL, to resource: some URLStringConvertible, metadata: [String: String] = [:],
    headers: [String: String] = [:]
  ) -> Request {
    var request = upload(resumable: file, to: resource, metadata: metadata, headers: headers)
    request.method = .delete
    return request
  }

  package var resumableFile: ResumableFile? {
    if case .resumable(let file) = body?.content { file } else { nil }
  }
}

/// A file to send by tus, and how.
package struct ResumableFile: Sendable, Equatable {
  package var url: URL
  package let metadata: [String: String]
  package let chunkSize: Int

  package init(url: URL, metadata: [String: String], chunkSize: Int) {
    self.url = url
    self.metadata = metadata
    self.chunkSize = chunkSize
  }

  /// The value of `Upload-Metadata`, which is the same for equal metadata.
  package var metadataField: String? {
    let pairs = metadata.sorted { $0.key < $1.key }.map { key, value in
      value.isEmpty ? key : key + " " + Data(value.utf8).base64EncodedString()
    }
    return pairs.isEmpty ? nil : pairs.joined(separator: ",")
  }

  package func check(in request: Request) throws {
    guard request.method == .post || (request.method == .delete && request.storePolicy == .unspecified) else {
      throw NetworkError(
        kind: .invalidRequest, reason: "a resumable upload is a POST, and its deletion cannot be stored")
    }
    if request.compressesBody ?? false {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "a resumable upload cannot be compressed, since its offsets count the file's bytes")
    }
    guard chunkSize > 0 else {
      throw NetworkError(kind: .invalidRequest, reason: "chunkSize is \(chunkSize), not a positive number")
    }
    for key in metadata.keys
    where key.isEmpty || key.utf8.contains(where: { !(0x21...0x7E).contains($0) || $0 == UInt8(ascii: ",") })
    {
      throw NetworkError(kind: .invalidRequest, reason: "\(key.debugDescription) is not a valid metadata key")
    }
  }
}
