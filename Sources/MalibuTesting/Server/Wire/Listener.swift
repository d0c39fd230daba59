import Foundation
import MalibuPromise

/// Accepts connections on a thread of its own and starts a thread for each.
final class Listener: Sendable {
  private let bound: BoundSocket
  private let journal: Observed<Journal>
  /// Wakes the thread; nil once the listener has been told to stop.
  private let alarm: Locked<Latch?>
  private let running = DispatchGroup()

  var port: UInt16 { bound.port }
  var url: URL { bound.url }

  init(port: UInt16, journal: Observed<Journal>, handler: @escaping LoopbackServer.Handler) throws {
    self.journal = journal
    alarm = Locked(try Latch())
    bound = try BoundSocket(port: port)
    guard listen(bound.socket.descriptor, SOMAXCONN) == 0 else {
      let failure = LoopbackServer.Failure(call: "listen on port \(port)")
      bound.socket.close()
      throw failure
    }
    running.enter()
    Thread.detachNewThread { self.run(handler) }
  }

  /// Returns once the port refuses connections.
  func stop() {
    alarm.withLock { $0.take() }?.release()
    running.wait()
  }

  private func run(_ handler: @escaping LoopbackServer.Handler) {
    while let latch = alarm.value {
      bound.socket.wait(for: POLLIN, or: latch)
      guard let peer = try? bound.socket.accept() else {
        // With no descriptor to spare the connection stays queued, and the loop would spin.
        latch.socket.wait(for: POLLIN, seconds: 0.01)
        continue
      }
      let number = journal.value.connectionCount + 1
      let connection = Connection(peer, number: number)
      journal.update {
        $0.connectionCount = number
        $0.open[number] = connection
      }
      Thread.detachNewThread { [journal] in
        Conversation(on: connection, journal: journal, handler: handler).run()
      }
    }
    // A child process that is being spawned holds a copy of the descriptor, so closing alone might leave the
    // port listening for a moment.
    bound.socket.shutDown()
    bound.socket.close()
    running.leave()
  }
}
