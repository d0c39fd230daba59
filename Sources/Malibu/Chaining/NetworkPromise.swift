/// The promise of a server's answer, whatever its status.
public typealias NetworkPromise = Promise<Response>

extension Promise where Value == Response {
  /// A link whose failure reaches the log of the client that received the response.
  func step<Next>(_ transform: @escaping @Sendable (Response) throws -> Next) -> Promise<Next> {
    then { (response: Response) -> Next in
      do {
        return try transform(response)
      } catch {
        response.recipient?.report(error)
        throw error
      }
    }
  }
}
