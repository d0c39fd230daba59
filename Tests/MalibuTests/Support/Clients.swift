import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

/// A client for the server at `url` that keeps nothing in the user's folders.
func client(
  for url: URL, mode: NetworkingMode = .async, mocks: MockProvider<Request>? = nil,
  in folder: TemporaryFolder? = nil, configure: (inout SessionConfiguration) -> Void = { _ in }
) -> Networking<Request> {
  var settings = SessionConfiguration.ephemeral
  settings.baseUrl = url
  settings.directory = folder?.url
  if folder == nil { settings.offline.store = MemoryRequestStore() }
  configure(&settings)
  return Networking(mode: mode, mockProvider: mocks, sessionConfiguration: settings)
}

/// The error that `promise` fails with. The test stops if it succeeds or fails with another type.
func failure<Value>(
  of promise: Promise<Value>, sourceLocation: SourceLocation = #_sourceLocation
) async throws -> NetworkError {
  try await #require(throws: NetworkError.self, sourceLocation: sourceLocation) {
    _ = try await promise.timeout(60).value
  }
}

/// The kind of error that `promise` fails with, or `nil` if it succeeds.
func kind<Value>(of promise: Promise<Value>) async throws -> NetworkError.Kind? {
  do {
    _ = try await promise.timeout(60).value
    return nil
  } catch let error as NetworkError {
    return error.kind
  }
}
