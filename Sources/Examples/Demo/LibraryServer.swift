import Foundation
import MalibuTesting

let catalogueSize: Int = 2_000_000

/// Starts a stand-in for the library's server.
func startLibraryServer(at address: LoopbackServer.ReservedPort) throws -> LoopbackServer {
  try LoopbackServer(port: address.port) { request in
    switch (request.method, request.path) {
    case ("GET", "/books"): try .json(encoding: [Book(title: "Dune"), Book(title: "Emma")])
    case ("POST", "/books"): .json(request.text, status: 201)
    case ("GET", "/catalogue"): slowCatalogue()
    default: .status(404)
    }
  }
}

/// Loopback is too fast to watch, so the body comes in steps.
private func slowCatalogue() -> LoopbackServer.Reply {
  let steps = 10
  let step: LoopbackServer.Reply = [.delay(0.08), .raw(Data(count: catalogueSize / steps))]
  let head: LoopbackServer.Reply = .raw("HTTP/1.1 200 OK\r\nContent-Length: \(catalogueSize)\r\n\r\n")
  return LoopbackServer.Reply([head] + Array(repeating: step, count: steps))
}
