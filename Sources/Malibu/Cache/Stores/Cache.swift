import Foundation

/// Keeps replies, within a size of its own choosing. It decides nothing about their use.
///
/// Methods are called from any thread, and should be quick. An error is never more than a miss to a request.
public protocol Cache: Sendable {
  /// When entries expire under the policies that the app controls, unless a request says otherwise.
  var defaultExpiration: CacheExpiration { get }

  /// The entries under a key, one for each variant, in the order they were stored. Reading them counts as using them.
  func entries(for key: CacheKey) throws -> [CacheEntry]

  /// Adds an entry in place of any with its key and variant. One too large to keep still removes the old one.
  func store(_ entry: CacheEntry, for key: CacheKey) throws

  /// Removes the entries that `selection` names.
  func remove(_ selection: CacheSelection) throws

  /// The bytes that the entries take, by ``CacheEntry/size``.
  func size() throws -> Int
}

/// Where entries are kept. Both parts are digests, so a cache never sees a URL or a credential.
public struct CacheKey: Hashable, Sendable {
  /// Stands for the URL, or for the request's `cacheKey`.
  public let resource: String

  /// Stands for the credentials that the request had.
  public let account: String

  /// Creates a key.
  public init(resource: String, account: String) {
    self.resource = resource
    self.account = account
  }
}

/// Which entries to remove.
public enum CacheSelection: Sendable, Equatable {
  /// One entry.
  case variant(String, of: CacheKey)
  /// Every account's entries for a ``CacheKey/resource``.
  case resource(String)
  /// The entries with this ``CacheEntry/group``.
  case group(String)
  /// The entries whose ``CacheEntry/expires`` is this date or earlier.
  case expired(by: Date)
  /// Everything.
  case all

  /// Whether an entry under a key is among these.
  public func includes(_ entry: CacheEntry, for key: CacheKey) -> Bool {
    switch self {
    case .variant(let variant, let owner): entry.variant == variant && key == owner
    case .resource(let resource): key.resource == resource
    case .group(let group): entry.group == group
    case .expired(let date): entry.expires.map { $0 <= date } ?? false
    case .all: true
    }
  }
}

/// A stored reply.
public struct CacheEntry: Sendable, Equatable {
  /// Tells the entry from others under its key.
  public var variant: String

  /// The HTTP status.
  public var statusCode: Int

  /// The header fields.
  public var headers: Headers

  /// The decompressed body.
  public var data: Data

  /// When the request left.
  public var requested: Date

  /// When the reply came.
  public var received: Date

  /// When it expires under the policies that the app controls, if ever.
  public var expires: Date?

  /// The request's `cacheGroup`.
  public var group: String?

  /// Creates an entry.
  public init(
    variant: String, statusCode: Int, headers: Headers, data: Data, requested: Date, received: Date,
    expires: Date? = nil, group: String? = nil
  ) {
    self.variant = variant
    self.statusCode = statusCode
    self.headers = headers
    self.data = data
    self.requested = requested
    self.received = received
    self.expires = expires
    self.group = group
  }

  /// The bytes of the body and the fields, and 256 for bookkeeping.
  public var size: Int { headers.reduce(data.count + 256) { $0 + $1.name.utf8.count + $1.value.utf8.count } }
}
