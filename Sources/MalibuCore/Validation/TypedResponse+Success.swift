import Foundation

extension TypedResponse<ByteStream> {
  /// Throws unless the status is 2xx. The error has the start of the body, which is where a server explains.
  package func requireSuccess() async throws {
    guard !response.isSuccess else { return }
    var data = Data()
    var chunks = body.makeAsyncIterator()
    // The status is the news, so a body that fails on the way is simply shorter.
    while data.count < 1 << 20, let chunk = try? await chunks.next() { data += chunk }
    try Task.checkCancellation()
    try StatusValidator.success.validate(response.with(data: data.prefix(1 << 20)))
  }
}
