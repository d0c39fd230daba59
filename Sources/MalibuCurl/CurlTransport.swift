import Foundation
import MalibuCore
import MalibuPromise

/// The transport that runs on libcurl, with one event thread and one pool of connections.
///
/// The thread starts with the first request, and ends when the transport and its streams are released.
public final class CurlTransport: Transport {
  private let settings: CurlSettings
  private let loop = Locked<EventLoop?>(nil)

  package init(settings: CurlSettings) { self.settings = settings }

  /// Sends `request` and returns its reply.
  public func send(_ request: PreparedRequest) async throws -> Reply {
    do {
      try request.check()
      let loop = try startedLoop()
      var reply: Reply
      do {
        reply = try await loop.exchange(request, onFreshConnection: false)
      } catch let stale as StaleConnection {
        reply = try await resend(request, after: stale, on: loop)
      }
      if !settings.decodesBrotliAndZstd, reply.headers["Content-Encoding"] != nil {
        try await ContentDecoding.apply(to: &reply, answering: request)
      }
      return reply
    } catch {
      throw error.about(request.description)
    }
  }

  @inline(never)
  private func resend(_ request: PreparedRequest, after stale: StaleConnection, on loop: EventLoop)
    async throws -> Reply
  {
    do {
      return try await loop.exchange(request, onFreshConnection: true)
    } catch var error as NetworkError {
      error.wasSent = error.wasSent || stale.wasSent
      throw error
    }
  }

  private func startedLoop() throws -> EventLoop {
    try loop.withLock { loop in
      let started = try loop ?? EventLoop(settings: settings)
      loop = started
      return started
    }
  }
}

/// A pooled connection turned out to be dead, and the request is safe to send on a new one.
struct StaleConnection: Error {
  let wasSent: Bool
}
