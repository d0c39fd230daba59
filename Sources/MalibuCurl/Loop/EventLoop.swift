import CMalibuCurl
import Foundation
import MalibuCore
import MalibuPromise

/// Owns an event thread, which stops when the last reference to this object goes.
final class EventLoop: Sendable {
  private let inbox: Inbox

  init(settings: CurlSettings) throws {
    inbox = try Inbox()
    let engine = try Engine(settings: settings, inbox: inbox)
    let thread = Thread {
      malibu_name_this_thread("malibu.curl")
      // libcurl is told to leave signals alone, so a write to a closed socket must not raise one here.
      var signals = sigset_t()
      sigemptyset(&signals)
      sigaddset(&signals, SIGPIPE)
      pthread_sigmask(SIG_BLOCK, &signals, nil)
      engine.run()
    }
    thread.start()
  }

  deinit { inbox.post(.stop) }

  /// Runs one transfer. Unless the request is buffered, it returns when the headers have arrived.
  func exchange(_ request: PreparedRequest, onFreshConnection: Bool) async throws -> Reply {
    try Task.checkCancellation()
    let transfer = Transfer(request, onFreshConnection: onFreshConnection, inbox: inbox)
    var reply = try await waiting(for: transfer) { .start(transfer, $0) }
    if request.options.bufferLimit == nil {
      reply.body = ByteStream {
        try await self.waiting(for: transfer) { .read(transfer, $0) }
      } close: {
        self.inbox.post(.abort(transfer, CancellationError()))
      }
    }
    return reply
  }

  private func waiting<Value: Sendable>(
    for transfer: Transfer, _ command: (UnsafeContinuation<Value, any Error>) -> Command
  ) async throws -> Value {
    try await withTaskCancellationHandler {
      try await withUnsafeThrowingContinuation { inbox.post(command($0)) }
    } onCancel: {
      inbox.post(.abort(transfer, CancellationError()))
    }
  }
}
