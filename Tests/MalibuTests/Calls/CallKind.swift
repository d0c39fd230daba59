import Foundation
import Malibu
import MalibuTesting
import TestSupport

/// Every way to make a call. The rules of the pipeline are tested against each.
enum CallKind: CaseIterable {
  case request, load, updates, pages, stream, events, download, backgroundDownload, backgroundUpload
  case offline, durable, replay, socket

  /// A reply that suits every kind.
  static func reply(to request: LoopbackServer.Request) -> LoopbackServer.Reply {
    guard request.headers["Upgrade"] == nil else { return .webSocket { _ in } }
    return .text("data: 1\n\n", headers: ["Content-Type": "text/event-stream"])
  }

  func client(
    for url: URL?, in folder: TemporaryFolder, mode: NetworkingMode = .async,
    configure: (inout SessionConfiguration) -> Void = { _ in }
  ) -> Networking<Request> {
    var settings: SessionConfiguration =
      self == .backgroundDownload || self == .backgroundUpload ? .background : .default
    settings.baseUrl = url
    settings.name = "kinds"
    settings.directory = folder.url
    configure(&settings)
    return Networking(mode: mode, sessionConfiguration: settings)
  }

  /// Makes the call and waits for its first result.
  func perform(_ given: Request, on api: Networking<Request>, in folder: TemporaryFolder) async throws {
    var request = given
    let typed = TypedRequest(given) { $0.data }
    switch self {
    case .request: _ = try await api.request(request).value
    case .load: _ = try await api.load(typed).value
    case .updates: for try await _ in api.updates(typed) {}
    case .pages: for try await _ in api.pages(typed) {}
    case .stream: _ = try await api.stream(request).body.collect()
    case .events: for try await _ in api.events(request) { break }
    case .socket: try await api.webSocket(request).close()
    case .download, .backgroundDownload:
      _ = try await api.download(request, to: folder.file(UUID().uuidString)).value
    case .backgroundUpload:
      request.method = .put
      request.body = .file(try folder.write("x", to: UUID().uuidString))
      _ = try await api.request(request).value
    case .offline, .durable:
      request.method = .post
      request.storePolicy = self == .offline ? .offline : .durable
      _ = try await api.request(request).value
    case .replay:
      request.method = .post
      request.storePolicy = .durable
      api.offlineStore.isPaused = true
      _ = try? await api.request(request).value
      api.offlineStore.isPaused = false
      if let error = try await api.replay().value.interruption { throw error }
    }
  }
}

/// An interceptor made of a closure.
struct Intercepting: Interceptor {
  let body: @Sendable (PreparedRequest, any Transport) async throws -> Reply

  init(_ body: @escaping @Sendable (PreparedRequest, any Transport) async throws -> Reply) {
    self.body = body
  }

  /// One that only changes the request.
  init(editing edit: @escaping @Sendable (inout PreparedRequest) throws -> Void) {
    body = { given, next in
      var request = given
      try edit(&request)
      return try await next.send(request)
    }
  }

  func intercept(_ request: PreparedRequest, next: any Transport) async throws -> Reply {
    try await body(request, next)
  }
}

enum Tenant: RequestContextKey { typealias Value = String }

enum Trace {
  @TaskLocal static var id: String?
}
