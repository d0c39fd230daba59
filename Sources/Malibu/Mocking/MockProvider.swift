import Foundation

/// Answers requests from a closure over the endpoints, and from mocks that are registered, which win over it.
///
///     let mocks = MockProvider<Library> { endpoint in
///       if case .books = endpoint { Mock(fileName: "books.json") } else { nil }
///     }
///     mocks.register(Mock(statusCode: 404), for: .get("books/7"))
public final class MockProvider<Endpoint: RequestConvertible>: MockProviding {
  private struct State {
    var isEnabled: Bool = true
    var isStrict: Bool = false
    var stubs = MockRegistry()
  }

  private let delay: TimeInterval
  private let resolver: (@Sendable (Endpoint) -> Mock?)?
  private let state = Locked(State())

  /// Creates a provider.
  /// - Parameters:
  ///   - delay: Seconds before each answer.
  ///   - resolver: Gives the mock for an endpoint, or `nil` for none. It runs within `request`.
  public init(delay: TimeInterval = 0, resolver: (@Sendable (Endpoint) -> Mock?)? = nil) {
    self.delay = delay
    self.resolver = resolver
  }

  /// Whether requests are mocked at all.
  public var isEnabled: Bool {
    get { state.withLock { $0.isEnabled } }
    set { state.withLock { $0.isEnabled = newValue } }
  }

  /// Whether a request with no mock fails, naming the nearest one, rather than going to the network.
  public var isStrict: Bool {
    get { state.withLock { $0.isStrict } }
    set { state.withLock { $0.isStrict = newValue } }
  }

  /// Answers what `matcher` matches. Of several that match, the most exacting wins, and then the latest.
  public func register(_ mock: Mock, matching matcher: RequestMatcher) {
    state.withLock { $0.stubs.set(mock, for: matcher) }
  }

  /// Answers requests with this endpoint's method, URL and body, and at least its parameters.
  public func register(_ mock: Mock, for endpoint: Endpoint) {
    register(mock, matching: RequestMatcher(endpoint.request))
  }

  /// Answers any request in the same way.
  @_disfavoredOverload
  public func register(_ mock: Mock, for request: Request) {
    register(mock, matching: RequestMatcher(request))
  }

  /// Answers a typed request in the same way.
  @_disfavoredOverload
  public func register(_ mock: Mock, for convertible: some RequestConvertible) {
    register(mock, matching: RequestMatcher(convertible.request))
  }

  /// Removes the mock that was registered with an equal matcher.
  public func unregister(matching matcher: RequestMatcher) {
    state.withLock { $0.stubs.set(nil, for: matcher) }
  }

  /// Removes the mock that was registered for this endpoint.
  public func unregister(_ endpoint: Endpoint) { unregister(matching: RequestMatcher(endpoint.request)) }

  /// Removes the mock that was registered for this request.
  @_disfavoredOverload
  public func unregister(_ request: Request) { unregister(matching: RequestMatcher(request)) }

  /// Removes the mock that was registered for this typed request.
  @_disfavoredOverload
  public func unregister(_ convertible: some RequestConvertible) {
    unregister(matching: RequestMatcher(convertible.request))
  }

  /// Removes every registered mock.
  public func unregisterAll() { state.withLock { $0.stubs = MockRegistry() } }

  /// What the closure gives.
  public func mock(for endpoint: Endpoint) -> Mock? { resolver?(endpoint) }

  /// The best registered mock, or else the proposed one.
  public func mock(answering request: PreparedRequest, proposed: Mock?) throws -> Mock? {
    let state = state.value
    let subject = RequestMatcher.Subject(request)
    if var chosen = state.stubs.best(for: subject) ?? proposed {
      chosen.delay += delay
      return chosen
    }
    guard state.isStrict else { return nil }
    let ranked = state.stubs.all.map {
      (matcher: $0.matcher, differences: $0.matcher.differences(from: subject))
    }
    let nearest = ranked.min {
      ($0.differences.count, $0.matcher.distance(toPathOf: subject)) < (
        $1.differences.count, $1.matcher.distance(toPathOf: subject)
      )
    }.map { "the nearest is \($0.matcher), but \($0.differences.joined(separator: ", and "))" }
    throw NetworkError(kind: .invalidRequest, reason: "no mock matches; \(nearest ?? "none is registered")")
  }
}
