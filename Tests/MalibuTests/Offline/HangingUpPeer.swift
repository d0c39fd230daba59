import Foundation

@testable import MalibuTesting

/// Accepts so many connections, and closes or resets each as soon as the client has said something.
struct HangingUpPeer {
  let port: UInt16

  init(resets: Bool, connections: Int = 1) throws {
    let bound = try BoundSocket(port: 0)
    port = bound.port
    listen(bound.socket.descriptor, 1)
    Thread.detachNewThread {
      defer { bound.socket.close() }
      for _ in 0..<connections {
        bound.socket.wait(for: POLLIN, seconds: 60)
        guard let peer = try? bound.socket.accept() else { return }
        peer.wait(for: POLLIN, seconds: 60)
        _ = peer.receive()
        if resets { peer.set(SO_LINGER, to: linger(l_onoff: 1, l_linger: 0)) }
        peer.close()
      }
    }
  }
}
