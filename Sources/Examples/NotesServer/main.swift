import Foundation
import MalibuTesting
import Synchronization

let port = ProcessInfo.processInfo.environment["PORT"].flatMap { UInt16($0) } ?? 8080
let notes = Mutex<[String]>([])

let server = try LoopbackServer(port: port) { request in
  notes.withLock { notes in
    guard request.method == "PUT" else { return .json("[" + notes.joined(separator: ",") + "]") }
    // A stored request can arrive twice.
    if !notes.contains(request.text) { notes.append(request.text) }
    return .status(204)
  }
}
print("Listening at \(server.url)")
try await Task.sleep(for: .seconds(24 * 3600))
