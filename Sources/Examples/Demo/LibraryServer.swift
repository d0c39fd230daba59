import Foundation
import MalibuTesting

/// Starts a stand-in for the library's server.
func startLibraryServer(at address: LoopbackServer.ReservedPort) throws -> LoopbackServer {
  try LoopbackServer(port: address.port) { request in
    switch (request.method, request.path) {
    case ("GET", "/books"): try .json(encoding: [Book(title: "Dune"), Book(title: "Emma")])
    case ("POST", "/books"): .json(request.text, status: 201)
    default: .status(404)
    }
  }
}
