/// The static side of a client's endpoint type, read anew for each request since it may be a `var`.
struct EndpointType: Sendable {
  // A metatype is immutable, but the compiler cannot know that the conformance is not isolated.
  nonisolated(unsafe) private let type: any RequestConvertible.Type

  init(_ type: any RequestConvertible.Type) { self.type = type }

  /// Without its module or context, which for a private type holds an address that changes between runs.
  var name: String { String(describing: type) }
  var baseUrl: String? { type.baseUrl?.urlString }
  var headers: [String: String] { type.headers }
}
