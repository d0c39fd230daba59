import Foundation
import MalibuCore

extension LoopbackServer {
  /// A request as it arrived. Nothing in it is unescaped or tidied.
  public struct Request: Sendable {
    /// The method, such as `GET`.
    public let method: String
    /// The target from the request line, such as `/books?page=2`.
    public let target: String
    /// The header fields in order.
    public let headers: Headers
    /// The body, with any chunked framing removed.
    public let body: Data
    /// Which connection the request came on: 1 for the first that the server accepted, and so on.
    public let connection: Int
    /// Its place in ``LoopbackServer/requests``: 1 for the first, and so on. Handlers may run in another order.
    public internal(set) var number: Int = 0

    /// The target up to its `?`.
    public var path: String { String(target.prefix { $0 != "?" }) }

    /// The target after its `?`, or nil if it has none.
    public var query: String? { target.firstIndex(of: "?").map { String(target[$0...].dropFirst()) } }

    /// The body read as UTF-8.
    public var text: String { String(decoding: body, as: UTF8.self) }
  }
}
