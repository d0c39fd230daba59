/// One of the APIs behind a server. A ``ServiceLocator`` creates it.
///
///     struct Search: Service {
///       static let servicePath = "search"
///       static let serviceVersion = "1.1"
///       let client: ServiceClient
///
///       func titles() -> Pages<[String]> { client.pages(TypedRequest(.get("titles"))) }
///     }
public protocol Service: Sendable {
  /// The service's name in URLs.
  static var servicePath: String { get }

  /// The service's version in URLs, or an empty string for none.
  static var serviceVersion: String { get }

  /// What comes between the environment's base URL and each resource.
  static var servicePrefix: String { get }

  /// Creates the service, which sends its requests through `client`.
  init(client: ServiceClient)
}

extension Service {
  /// The path, then the version.
  public static var servicePrefix: String { servicePath + "/" + serviceVersion }
}
