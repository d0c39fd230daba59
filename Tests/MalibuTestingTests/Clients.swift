import Foundation
import Malibu
import Testing

/// A client that keeps nothing in the user's folders.
func client(over transport: any Transport, base: String = "http://127.0.0.1:1") -> Networking<Request> {
  var settings = SessionConfiguration.ephemeral
  settings.baseUrl = base
  settings.offline.store = MemoryRequestStore()
  return Networking(sessionConfiguration: settings, transport: transport)
}

func failure(of promise: NetworkPromise) async throws -> NetworkError {
  try await #require(throws: NetworkError.self) { _ = try await promise.timeout(60).value }
}
