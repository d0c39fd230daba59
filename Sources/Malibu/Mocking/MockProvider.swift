import Foundation

/// Chooses which of a client's requests are answered by a ``Mock``.
///
///     let mocks = MockProvider<Library> { endpoint in
///       if case .books = endpoint { Mock(fileName: "books.json") } else { nil }
///     }
public final class MockProvider<Endpoint: RequestConvertible>: Sendable {
  private let delay: TimeInterval
  private let resolver: (@Sendable (Endpoint) -> Mock?)?
  private let enabled: Locked<Bool> = Locked(true)

  /// Creates a provider.
  /// - Parameters:
  ///   - delay: Seconds before each answer.
  ///   - resolver: Gives the mock for an endpoint, or `nil` to use the network. It runs within `request`.
  public init(delay: TimeInterval = 0, resolver: (@Sendable (Endpoint) -> Mock?)? = nil) {
    self.delay = delay
    self.resolver = resolver
  }

  /// Whether requests are mocked at all.
  public var isEnabled: Bool {
    get { enabled.value }
    set { enabled.withLock { $0 = newValue } }
  }
}

/// A provider as the client sees it, whatever its endpoint type.
protocol MockSource: Sendable {
  var isEnabled: Bool { get }
  func mock(for convertible: some RequestConvertible) -> Mock?
}

extension MockProvider: MockSource {
  func mock(for convertible: some RequestConvertible) -> Mock? {
    guard isEnabled, let resolver,
      var mock: Mock = (convertible as? Endpoint ?? convertible.request as? Endpoint).flatMap(resolver)
    else {
      return nil
    }
    mock.delay += delay
    return mock
  }
}
