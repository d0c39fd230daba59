import Foundation

extension Request {
  /// A body that is given rather than made from parameters.
  public struct Body: Sendable {
    package indirect enum Content: Sendable {
      case data(Data)
      case file(URL)
      case fileRange(URL, Range<Int64>)
      case resumable(ResumableFile)
      case multipart(MultipartForm)
      case encodable(any Encodable & Sendable)
      case stream(StreamedBody)
    }

    package let content: Content

    /// These bytes, labelled with the request's content type.
    public static func data(_ data: Data) -> Body { Body(content: .data(data)) }

    /// The file's bytes, read as they are sent and labelled with the request's content type.
    ///
    /// With a `range`, such as one part of a multipart upload to S3, the request fails with `.invalidRequest`
    /// unless the file has all of those bytes.
    public static func file(_ url: URL, range: Range<Int64>? = nil) -> Body {
      guard let range else { return Body(content: .file(url)) }
      return Body(content: .fileRange(url, range))
    }

    package static func resumable(_ upload: ResumableFile) -> Body { Body(content: .resumable(upload)) }

    /// A multipart form.
    public static func multipart(_ form: MultipartForm) -> Body { Body(content: .multipart(form)) }

    /// The chunks of an async sequence, asked for only as fast as the server takes them.
    ///
    /// It can be read once, so it cannot be stored offline, and a request that has to be sent again fails.
    /// Without a `length` it is sent in chunks.
    public static func stream<Chunks: AsyncSequence & Sendable>(_ chunks: Chunks, length: Int64? = nil)
      -> Body
    where Chunks.Element == Data {
      Body(content: .stream(StreamedBody(length: length, isOneShot: true) { chunks }))
    }

    /// The chunks of an async sequence that `makeChunks` makes anew for each attempt and redirect.
    ///
    /// It cannot be stored offline. Without a `length` it is sent in chunks.
    public static func stream<Chunks: AsyncSequence & Sendable>(
      length: Int64? = nil, _ makeChunks: @escaping @Sendable () async throws -> Chunks
    ) -> Body where Chunks.Element == Data {
      Body(content: .stream(StreamedBody(length: length, makeSource: makeChunks)))
    }

    /// A model, written by the request's or the client's encoder. Under a form's content type it becomes fields.
    public static func encodable(_ value: some Encodable & Sendable) -> Body {
      Body(content: .encodable(value))
    }
  }
}
