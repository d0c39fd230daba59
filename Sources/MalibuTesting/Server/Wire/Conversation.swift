import Foundation
import MalibuCore

/// The work of a connection's thread: read a request, play its reply, and again until either side closes.
struct Conversation {
  /// Whole periods of the generated body, so that every block starts alike.
  private static let pattern = Data((0..<251 * 256).lazy.map { UInt8($0 % 251) })

  private let connection: Connection
  private let reader: RequestReader
  private let journal: Observed<Journal>
  private let handler: LoopbackServer.Handler

  init(on connection: Connection, journal: Observed<Journal>, handler: @escaping LoopbackServer.Handler) {
    self.connection = connection
    self.journal = journal
    self.handler = handler
    reader = RequestReader(connection)
  }

  func run() {
    let ending = converse()
    connection.close(ending)
    journal.update {
      $0.open[connection.number] = nil
      if ending == .closedByClient { $0.clientCloseCount += 1 }
    }
  }

  private func converse() -> Connection.Ending {
    do {
      while true { try answer(reader.next()) }
    } catch let malformed as RequestReader.Malformed {
      let head = "HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n"
      try? connection.send(Data("\(head)Malformed \(malformed.reason).".utf8))
      return .closedByServer
    } catch {
      return error as? Connection.Ending ?? .closedByServer
    }
  }

  private func answer(_ arrived: LoopbackServer.Request) throws {
    var request = arrived
    let reply = try connection.runHandler {
      journal.update { journal in
        request.number = journal.requests.count + 1
        journal.requests.append(request)
      }
      do {
        return try handler(request)
      } catch {
        return .text("The server's handler threw \(error)", status: 500)
      }
    }
    let actions = Script(reply, for: request).actions
    for (index, action) in actions.enumerated() {
      try perform(action, endsReply: index == actions.count - 1 && !reader.hasUnreadBytes)
    }
    connection.setIdle(!reader.hasUnreadBytes)
  }

  private func perform(_ action: Script.Action, endsReply: Bool) throws {
    switch action {
    case .send(let bytes):
      try connection.send(bytes, endsReply: endsReply)
    case .generate(var count):
      while count > 0 {
        let block = Self.pattern.prefix(count)
        count -= block.count
        try connection.send(block, endsReply: endsReply && count == 0)
      }
    case .wait(let gate):
      while let latch = try gate.latch() { try reader.readAhead(until: latch) }
    case .pause(let seconds):
      let end = Self.now + (seconds ?? .infinity)
      while Self.now < end { try reader.readAhead(seconds: end - Self.now) }
    case .close:
      throw Connection.Ending.closedByServer
    case .reset:
      throw Connection.Ending.reset
    }
  }

  private static var now: TimeInterval { Double(DispatchTime.now().uptimeNanoseconds) / 1e9 }
}
