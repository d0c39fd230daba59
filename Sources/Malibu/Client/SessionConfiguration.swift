import Foundation

/// The settings that a client is created with.
///
///     var settings = SessionConfiguration.default
///     settings.timeout = 10
///     let api = Networking<Library>(sessionConfiguration: settings)
public struct SessionConfiguration: Sendable {
  /// The usual settings.
  public static var `default`: SessionConfiguration { SessionConfiguration() }

  /// Settings that write nothing to disk but offline requests, and what resumes a download or an upload.
  public static var ephemeral: SessionConfiguration {
    var settings: SessionConfiguration = .default
    settings.isEphemeral = true
    return settings
  }

  /// The usual settings, and a record of unfinished downloads and file uploads for the next launch.
  ///
  /// Nothing runs while the process is gone. See ``Networking/unfinishedTransfers()``.
  public static var background: SessionConfiguration {
    var settings: SessionConfiguration = .default
    settings.recordsTransfers = true
    return settings
  }

  /// Keeps this client's files apart from other clients'. Give each account its own.
  ///
  /// The default is made of the endpoint type and the base URL, and so changes when they do.
  public var name: String?

  /// Where the client's files go, in a folder for its ``name``. By default, the executable's XDG folders.
  public var directory: URL?

  /// Replaces the endpoint type's base URL.
  public var baseUrl: (any URLStringConvertible)?

  /// Headers for every request, which win over the endpoint type's.
  public var headers: [String: String] = [:]

  /// Seconds without progress after which a request fails. Waiting for a slot or a connection is not counted.
  public var timeout: TimeInterval = 60

  /// Seconds for the whole of each call whose request has no `deadline` of its own. By default there is no limit.
  public var deadline: TimeInterval?

  /// The most bytes that a buffered body may have, after decompression.
  public var maxResponseSize: Int = 256 << 20

  /// The most bytes that a downloaded file may have, after decompression.
  public var maxDownloadSize: Int64 = 64 << 30

  /// The most connections to one origin. Further requests wait their turn.
  public var maxConnectionsPerHost: Int = 32

  /// Seconds after which a connection gets no new request, so that steady traffic follows a change of DNS.
  public var maxConnectionAge: TimeInterval = 300

  /// Whether up to 20 redirects are followed. If not, the caller gets the 3xx. A request's own choice wins.
  public var followsRedirects: Bool = true

  /// Whether a redirect may lead from https to http.
  public var allowsInsecureRedirects: Bool = false

  /// When requests that have no policy of their own are tried again. By default they are not.
  public var retryPolicy: RetryPolicy?

  /// Decides whether a try is repeated, or with `nil` leaves that to the retry policy.
  ///
  /// It sees the reply's body. `true` repeats even a POST, as often as the policy's `count` allows, or three
  /// times if there is no policy.
  public var shouldRetry: (@Sendable (PreparedRequest, Result<Response, any Error>) -> Bool?)?

  /// Bounds the retries to each origin to a share of its recent calls. By default only the policy does.
  public var retryBudget: RetryBudget?

  /// The most tries a second to each origin. By default there is no limit.
  public var rateLimit: RateLimit?

  /// When to stop sending to an origin that keeps failing. By default, never.
  public var circuitBreaker: CircuitBreaker?

  /// Whether cookies are used, and where they are kept.
  public var cookies: CookiePolicy = .automatic

  /// The proxy or Unix socket that requests go through.
  public var proxy: ProxyConfiguration = .environment

  /// Which addresses the client may connect to, on every hop. By default, any.
  public var addressPolicy: AddressPolicy?

  /// Seconds for a new connection's name lookup, TCP and TLS together, if that is to be less than ``timeout``.
  public var connectTimeout: TimeInterval?

  /// The IP addresses to use for these host names in place of DNS. `Host` and TLS keep the name.
  public var resolve: [String: [String]] = [:]

  /// Which version of HTTP is spoken.
  public var httpVersion: HTTPVersionPolicy = .automatic

  /// Whom the client trusts over HTTPS.
  public var tls = TLSConfiguration()

  /// Whether bodies are sent as gzip, but for resumable uploads. A request's own choice wins.
  public var compressesBody: Bool = false

  /// Also accepts Brotli and Zstandard bodies, if libcurl has them.
  ///
  /// libcurl then does all decompression, and does not notice a compressed stream that was cut short.
  public var decodesBrotliAndZstd: Bool = false

  /// Replaces the preset's cache; setting `nil` turns caching off. Until it is set, it reads as `nil`.
  ///
  /// The preset's is a ``DiskCache`` in the client's folder, or a ``MemoryCache`` for `.ephemeral` and for a
  /// client with neither a name nor a base URL.
  public var cache: (any Cache)? {
    didSet { usesPresetCache = false }
  }

  /// Which cookies keep cached replies apart. By default all do, so a cookie that keeps changing prevents hits.
  public var cacheCookies: CacheCookiePolicy = .separate

  /// Request headers that do not say who the user is, beyond the known ones, in any letter case.
  ///
  /// Requests share a cached reply only if they differ in nothing but such headers.
  public var cacheIgnoredHeaders: Set<String> = []

  /// Whether GETs with the same URL and headers that are in flight together share one exchange.
  public var mergesIdenticalRequests: Bool = false

  /// How requests use cached replies unless they say otherwise.
  public var cachePolicy: CachePolicy = .useProtocolCachePolicy

  /// Reads models from bodies.
  public var decoder: any BodyDecoding = JSONCoder()

  /// Writes `.encodable` bodies and query models. A ``JSONCoder`` also writes the dates among parameters.
  public var encoder: any BodyEncoding = JSONCoder()

  /// How arrays are written in queries, forms and multipart forms. FastAPI and Go servers need `.repeated`.
  public var arrayStyle: FormURLEncoder.ArrayStyle = .brackets

  /// Encoders that win over ``arrayStyle`` and `Malibu.parameterEncoders` for this client.
  public var parameterEncoders: [ContentType: any ParameterEncoding] = [:]

  /// Your own steps, which see each request once it is encoded, in this order.
  public var interceptors: [any Interceptor] = []

  /// Your own steps just above the transport. They see each try and hop, with its credentials and cookies, and
  /// nothing that the cache answers.
  ///
  /// Only the harmless headers that one adds go to another origin. The reply to a request that one has given any
  /// other header is neither cached nor shared by merging, unless that header is in ``cacheIgnoredHeaders``.
  public var networkInterceptors: [any Interceptor] = []

  /// Headers that are secret although their names do not look it, in any letter case.
  ///
  /// They stay at the origin that they are meant for, are hidden in logs, and keep cached replies apart.
  public var sensitiveHeaders: Set<String> = []

  /// Those who hear what happens to each call, such as a ``MetricsRecorder``.
  public var observers: [any CallObserver] = []

  /// Where offline requests are kept, and the limits on them.
  public var offline = OfflineConfiguration()

  /// How WebSockets behave.
  public var webSocket = WebSocketConfiguration()

  /// The clock for back-off, deadlines, limits, mocks' delays and stored dates. Timeouts always use the system's.
  public var clock: any TimeSource = SystemClock()

  /// The name that the user gave, for metrics, if a service locator has added its URLs to ``name``.
  var givenName: String?
  var usesPresetCache: Bool = true
  var presetDiskCacheSize: Int = 256 << 20
  var recordsTransfers: Bool = false

  /// Whether what servers send stays off the disk.
  var isEphemeral: Bool = false

  package var usesPortableLoop: Bool = false

  var curlSettings: CurlSettings {
    var settings = CurlSettings()
    settings.maxConnectionsPerHost = maxConnectionsPerHost
    settings.maxConnectionAge = maxConnectionAge
    settings.tls = tls
    settings.proxy = proxy
    settings.addressPolicy = addressPolicy
    settings.connectTimeout = connectTimeout
    settings.resolve = resolve
    settings.httpVersion = httpVersion
    settings.decodesBrotliAndZstd = decodesBrotliAndZstd
    settings.usesPortableLoop = usesPortableLoop
    return settings
  }
}

extension CurlTransport {
  /// Creates the transport that a client with `configuration` would use, to wrap it or to share it.
  public convenience init(configuration: SessionConfiguration = .default) {
    self.init(settings: configuration.curlSettings)
  }
}
