extension Promise {
  /// Replaces an `.unacceptableStatusCode` error with the error of your own that the server's body describes.
  ///
  /// If the body is not such an error, as a proxy's page is not, the ``NetworkError`` passes on.
  public func decodeError<Failure: Decodable & Error>(
    using type: Failure.Type, decoder: (any BodyDecoding)? = nil, rootKeys: [String] = []
  ) -> Promise<Value> {
    recover { (error: any Error) throws -> Value in
      guard let refusal = error as? NetworkError, refusal.kind == .unacceptableStatusCode,
        let failure = try? refusal.response?.decode(
          using: Failure.self, decoder: decoder, rootKeys: rootKeys)
      else { throw error }
      throw failure
    }
  }
}
