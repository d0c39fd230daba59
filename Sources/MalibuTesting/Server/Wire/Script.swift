import Foundation
import MalibuCore

/// A reply worked out for one request: what to do on the socket, in order.
struct Script {
  enum Action {
    case send(Data)
    case generate(count: Int)
    case wait(LoopbackServer.Gate)
    /// For a number of seconds, or with nil for ever.
    case pause(TimeInterval?)
    case close
    case reset
  }

  private(set) var actions: [Action] = []

  init(_ reply: LoopbackServer.Reply, for request: LoopbackServer.Request) {
    var hasBody = request.method != "HEAD"
    var closes = request.headers.lists("close", in: "Connection")
    for step in reply.steps {
      switch step {
      case .head(let status, let headers):
        hasBody = request.method != "HEAD" && Status.allowsBody(status)
        closes = closes || headers.lists("close", in: "Connection")
        let fields = headers.map { "\($0.name): \($0.value)\r\n" }.joined()
        send(Data("HTTP/1.1 \(status) \(Status.reason(status))\r\n\(fields)\r\n".utf8))
      case .body(let bytes): if hasBody { send(bytes) }
      case .generatedBody(let count): if hasBody && count > 0 { actions.append(.generate(count: count)) }
      case .raw(let bytes): send(bytes)
      case .wait(let gate): actions.append(.wait(gate))
      case .delay(let seconds): actions.append(.pause(seconds))
      case .stall: actions.append(.pause(nil))
      case .close: actions.append(.close)
      case .reset: actions.append(.reset)
      }
    }
    if closes { actions.append(.close) }
  }

  /// Joins neighbouring writes, so that a small reply travels in one packet as a real server's does.
  private mutating func send(_ bytes: Data) {
    if case .send(var joined) = actions.last {
      actions.removeLast()
      joined.append(bytes)
      actions.append(.send(joined))
    } else if !bytes.isEmpty {
      actions.append(.send(bytes))
    }
  }
}

enum Status {
  /// RFC 9112, section 6.3.
  static func allowsBody(_ status: Int) -> Bool { status >= 200 && status != 204 && status != 304 }

  /// Clients must ignore the phrase, so the name of the status's class will do.
  static func reason(_ status: Int) -> String {
    switch status {
    case ..<200: "Informational"
    case ..<300: "OK"
    case ..<400: "Redirection"
    case ..<500: "Client Error"
    default: "Server Error"
    }
  }
}
