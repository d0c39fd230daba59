import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

extension LoopbackServer.Request {
  /// The body as the system's `gzip` reads it. The test stops unless it is labelled as gzip, whole and nothing else.
  func gunzipped(sourceLocation: SourceLocation = #_sourceLocation) async throws -> Data {
    try #require(headers["Content-Encoding"] == "gzip", sourceLocation: sourceLocation)
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let file = try folder.write(body, to: "body.gz")
    try await ChildProcess.output(of: Executable.installed("gzip"), ["--decompress", file.path])
    return try Data(contentsOf: folder.file("body"))
  }
}

extension Request {
  var compressed: Request {
    var request = self
    request.compressesBody = true
    return request
  }
}
