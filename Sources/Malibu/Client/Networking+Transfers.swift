import Foundation

extension Networking {
  /// Saves the body for `endpoint` in a file, which appears only once it is whole. It needs a 2xx.
  ///
  /// Repeating an interrupted download to the same place resumes it, if the server allows.
  /// - Parameters:
  ///   - endpoint: What to fetch.
  ///   - destination: A file, which is replaced; or a folder, in which the server names the file. By
  ///     default a new temporary folder, which is yours to remove.
  /// - Returns: The promise of the file's URL.
  @discardableResult
  public func download(_ endpoint: Endpoint, to destination: URL? = nil) -> Promise<TypedResponse<URL>> {
    session.download(order(for: endpoint, isStreamed: true), to: destination)
  }

  /// Saves the body for any request in a file.
  @_disfavoredOverload
  @discardableResult
  public func download(_ request: Request, to destination: URL? = nil) -> Promise<TypedResponse<URL>> {
    session.download(order(for: request, isStreamed: true), to: destination)
  }

  /// Returns when the headers for `endpoint` have arrived, with the body still to be read. It needs a 2xx.
  ///
  /// The server is held back while you are not reading, and leaving the loop closes the transfer.
  public nonisolated(nonsending) func stream(_ endpoint: Endpoint) async throws -> TypedResponse<ByteStream> {
    try await session.stream(order(for: endpoint, isStreamed: true)).value
  }

  /// Streams the body for any request.
  @_disfavoredOverload
  public func stream(_ request: Request) async throws -> TypedResponse<ByteStream> {
    try await session.stream(order(for: request, isStreamed: true)).value
  }
}
