import Foundation

/// A client's cookies.
///
/// A change is on disk when its method returns. If the method throws `.storage`, the change still holds in
/// memory, and is written with the next one.
public final class CookieJar: Sendable {
  enum Status {
    case unread
    /// There are no cookies to send, and no read failure to report.
    case empty
    case populated
  }

  private struct State {
    var table: CookieTable
    var isRead: Bool
    /// The jar has no logger, so this is kept until the first request takes and reports it.
    var readFailure: (any Error)?
  }

  private let state: Lock<State>
  /// Held from taking changes until they are written, so that the file gets them in order. Requests that
  /// only read the jar never wait for it.
  private let fileLock = Locked<Void>(())
  private let file: CookieFile?
  private let clock: any TimeSource
  private let suffixes: @Sendable () -> PublicSuffixList?

  /// Without a folder, everything stays in memory.
  init(
    in folder: URL?, clock: any TimeSource,
    suffixes: @escaping @Sendable () -> PublicSuffixList? = { PublicSuffixList.system }
  ) {
    file = folder.map(CookieFile.init)
    state = Lock(State(table: CookieTable(tracksChanges: folder != nil), isRead: folder == nil))
    self.clock = clock
    self.suffixes = suffixes
  }

  /// The cookies that have not expired, oldest first.
  public func all() -> [Cookie] { withTable { $0.all(at: $1) } }

  /// The cookies that a request for `url` would carry, in their order. An invalid URL has none.
  public func all(for url: some URLStringConvertible) -> [Cookie] {
    (try? HTTPURL(absolute: url.urlString)).map { address in withTable { $0.cookies(for: address, at: $1) } }
      ?? []
  }

  /// Adds a cookie, or replaces the one with its name, domain and path. It lasts 400 days at most.
  /// - Throws: `.invalidRequest` for a cookie that is malformed or would cover a public suffix.
  public func add(_ cookie: Cookie) throws {
    func refusal(_ reason: String) -> NetworkError {
      NetworkError(kind: .invalidRequest, reason: "the cookie is refused: \(reason)")
    }
    guard var cookie = Self.canonical(cookie) else { throw refusal("its domain is not a host") }
    if let rejectionReason = cookie.rejectionReason { throw refusal(rejectionReason) }
    if !cookie.isHostOnly, suffixes()?.contains(cookie.domain) == true {
      throw refusal("\(cookie.domain) is a public suffix")
    }
    cookie.expires = cookie.expires.map { min($0, clock.now + Cookie.maxLifetime) }
    withTable { $0.set(cookie, at: $1) }
    try save()
  }

  /// Removes the cookie with this one's name, domain and path, whatever its value.
  /// - Returns: Whether there was one.
  @discardableResult
  public func remove(_ cookie: Cookie) throws -> Bool {
    guard let key = Self.canonical(cookie)?.key else { return false }
    let wasThere = withTable { $0.remove(key)?.isExpired(at: $1) == false }
    try save()
    return wasThere
  }

  /// Removes every cookie, including those that other clients have stored in the same file.
  public func removeAll() throws {
    withTable { table, _ in table.clear() }
    try save()
  }

  var status: Status {
    state.withLock { !$0.isRead ? .unread : $0.table.isEmpty && $0.readFailure == nil ? .empty : .populated }
  }

  /// Whether the file has yet to be read, or a failure to read it has yet to be reported.
  var needsAttention: Bool { state.withLock { !$0.isRead || $0.readFailure != nil } }

  func header(for address: HTTPURL) -> String? { withTable { $0.header(for: address, at: $1) } }

  /// Stores the cookies of a reply's `Set-Cookie` lines. It throws only if writing the file fails, and the
  /// cookies are then still in memory. `latin1` has those of the lines that did not arrive as UTF-8.
  func receive(_ lines: [String], latin1: [String] = [], from address: HTTPURL) throws {
    let now = clock.now
    let cookies = lines.compactMap { line -> Cookie? in
      guard var cookie = SetCookie(line)?.cookie(from: address, now: now, suffixes: suffixes) else {
        return nil
      }
      cookie.isLatin1 = latin1.contains(line) && cookie.pair.utf8.contains { $0 >= 0x80 }
      return cookie
    }
    let isSecure = address.origin.isTrustworthy
    withTable { table, now in
      for cookie in cookies where isSecure || !table.hasSecureCookie(shadowedBy: cookie, at: now) {
        table.set(cookie, at: now)
      }
    }
    try save()
  }

  /// The error from reading the file, if any. Only the first call returns it.
  func takeReadFailure() -> (any Error)? { state.withLock { $0.readFailure.take() } }

  private func withTable<Outcome>(_ body: (inout CookieTable, Date) -> Outcome) -> Outcome {
    let now = clock.now
    if status == .unread { read(at: now) }
    return state.withLock { body(&$0.table, now) }
  }

  private func read(at now: Date) {
    fileLock.withLock { _ in
      guard let file, status == .unread else { return }
      let stored = Result { try file.read(at: now) }
      state.withLock { state in
        state.isRead = true
        switch stored {
        case .success(let entries): state.table.load(entries, at: now)
        case .failure(let error): state.readFailure = error
        }
      }
    }
  }

  /// The thread that holds `fileLock` writes all pending changes, so concurrent replies share one flush.
  private func save() throws {
    guard let file else { return }
    let now = clock.now
    try fileLock.withLock { _ in
      guard let changes = state.withLock({ $0.table.takeChanges() }) else { return }
      do {
        try file.write(changes, at: now)
      } catch {
        state.withLock { $0.table.requeue(changes) }
        throw error
      }
    }
  }

  /// Canonicalises the domain. A leading dot conventionally means that subdomains are included.
  private static func canonical(_ cookie: Cookie) -> Cookie? {
    let hasDot = cookie.domain.hasPrefix(".")
    guard let host = Origin.canonical(host: String(cookie.domain.dropFirst(hasDot ? 1 : 0))) else {
      return nil
    }
    var cookie = cookie
    cookie.domain = host
    cookie.isHostOnly = (cookie.isHostOnly && !hasDot) || CookieHost(host).isAddress
    return cookie
  }
}

/// Whether a client uses cookies, and where it keeps them.
public struct CookiePolicy: Hashable, Sendable {
  /// Cookies are accepted and sent. Those with an expiry are kept on disk, unless the client is ephemeral.
  public static let automatic = CookiePolicy()

  /// Cookies are accepted and sent, and none is written to disk.
  public static let inMemory = CookiePolicy(usesDisk: false)

  /// No cookie is accepted or sent. A `Cookie` header that you set goes as it is.
  public static let off = CookiePolicy(accepts: false, sends: false, usesDisk: false)

  var accepts: Bool = true
  var sends: Bool = true
  var usesDisk: Bool = true
}
