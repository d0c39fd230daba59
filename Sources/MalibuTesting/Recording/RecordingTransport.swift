import Foundation
import Malibu

/// A transport that passes requests on, and saves what it saw as a HAR 1.2 file with the secrets removed.
///
///     let recorder = RecordingTransport()
///     let api = Networking<Library>(sessionConfiguration: .ephemeral, transport: recorder)
///     _ = try await api.request(.books).value
///     try recorder.save(to: file)
///
/// It keeps every body in memory. ``ReplayTransport`` plays the file back.
public final class RecordingTransport: Transport {
  private let wrapped: any Transport
  private let redaction: Redaction
  private let captures = Locked<[Capture]>([])

  /// Creates a recorder.
  /// - Parameters:
  ///   - transport: What reaches the server.
  ///   - redaction: The names of the headers, parameters and JSON members whose values are removed.
  public init(wrapping transport: any Transport = CurlTransport(), redaction: Redaction = .standard) {
    wrapped = transport
    self.redaction = redaction
  }

  /// Sends `request`, and gives the reply as it is, secrets included.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    let sent = try await request.withBodyInMemory()
    let index = captures.withLock { captures in
      captures.append(Capture(request: sent, start: Date()))
      return captures.count - 1
    }
    var reply = try await noting(at: index) { try await wrapped.send(sent) }
    captures.withLock { $0[index].receive(reply) }
    guard reply.body.whole == nil else { return reply }
    reply.body = reply.body.transformed { [self] chunks in
      let chunk = try await noting(at: index) { try await chunks.next() }
      captures.withLock { $0[index].body += chunk ?? Data() }
      return chunk
    }
    return reply
  }

  /// Whether the transport that it wraps does.
  public func enforces(_ policy: AddressPolicy) -> Bool { wrapped.enforces(policy) }

  /// Writes all that has been answered or has failed so far, and a stream as far as it has been read.
  /// - Throws: `.storage` if the file cannot be written.
  public func save(to file: URL) throws {
    let finished = captures.value.filter { $0.statusCode > 0 || $0.failure != nil }
    var scrubber = Scrubber(finished.reduce(redaction) { $1.request.redaction(extending: $0) })
    // The first pass finds the secrets, so that the second also removes them where they have no telling name.
    for capture in finished { _ = capture.entry(through: &scrubber) }
    scrubber.finishLearning()
    let archive = HAR(log: HAR.Log(entries: finished.map { $0.entry(through: &scrubber) }))
    let encoder = JSONEncoder()
    encoder.outputFormatting = [.prettyPrinted, .sortedKeys, .withoutEscapingSlashes]
    do {
      try FileManager.default.createDirectory(
        at: file.deletingLastPathComponent(), withIntermediateDirectories: true)
      try (encoder.encode(archive) + Data("\n".utf8)).write(to: file, options: .atomic)
    } catch {
      throw NetworkError(
        kind: .storage, reason: "the recording \(file.path) cannot be written", underlyingError: error)
    }
  }

  private func noting<Value>(at index: Int, _ work: () async throws -> Value) async throws -> Value {
    do {
      return try await work()
    } catch let error as NetworkError {
      captures.withLock { $0[index].failure = error.kind }
      throw error
    }
  }
}
