/// The promise of a server's answer, whatever its status.
public typealias NetworkPromise = Promise<Response>

extension Promise where Value == Response {
  /// A link whose failure reaches the log of the client that received the response.
  func step<Next>(_ body: @escaping @Sendable (Response) throws -> Next) -> Promise<Next> {
    then { (response: Response) -> Next in try response.loggingFailure(of: body) }
  }
}

extension Response {
  func loggingFailure<Next>(of body: (Response) throws -> Next) throws -> Next {
    do {
      return try body(self)
    } catch {
      client.log(error)
      throw error
    }
  }
}
