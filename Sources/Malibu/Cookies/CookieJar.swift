import Foundation

/// A client's cookies.
///
/// A change is on disk when its method returns. If the method throws `.storage`, the change still holds in
/// memory, and is written with the next one.
public final class CookieJar: Sendable {
  enum Status {
    case unread
    /// Nothing to send and nothing to report.
    case empty
    case stocked
  }

  private struct State {
    var table: CookieTable
    var isRead: Bool
    /// Kept for the first request, which has a logger.
    var readFailure: (any Error)?
  }

  private let state: Locked<State>
  /// Held from taking changes until they are written, so that the file gets them in order. Requests that
  /// only read the jar never wait for it.
  private let disk = Locked<Void>(())
  private let file: CookieFile?
  private let clock: any TimeSource
  private let suffixes: @Sendable () -> PublicSuffixList?

  /// Without a folder, everything stays in memory.
  init(
    in folder: URL?, clock: any TimeSource,
    suffixes: @escaping @Sendable () -> PublicSuffixList? = { PublicSuffixList.system }
  ) {
    file = folder.map(CookieFile.init)
    state = Locked(State(table: CookieTable(tracksChanges: folder != nil), isRead: folder == nil))
    self.clock = clock
    self.suffixes = suffixes
  }

  /// The cookies that have not expired, oldest first.
  public func all() -> [Cookie] { withTable { $0.all(at: $1) } }

  /// The cookies that a request for `url` would carry, in their order. An invalid URL has none.
  public func all(for url: some URLStringConvertible) -> [Cookie] {
    (try? HTTPURL(absolute: url.urlString)).map(cookies(for:)) ?? []
  }

  /// Adds a cookie, or replaces the one with its name, domain and path. It lasts 400 days at most.
  /// - Throws: `.invalidRequest` for a cookie that is malformed or would cover a public suffix.
  public func add(_ cookie: Cookie) throws {
    func refusal(_ reason: String) -> NetworkError {
      NetworkError(kind: .invalidRequest, reason: "the cookie is refused: \(reason)")
    }
    guard var cookie = Self.canonical(cookie) else { throw refusal("its domain is not a host") }
    if let flaw = cookie.flaw { throw refusal(flaw) }
    if !cookie.isHostOnly, suffixes()?.contains(cookie.domain) == true {
      throw refusal("\(cookie.domain) is a public suffix")
    }
    cookie.expires = cookie.expires.map { min($0, clock.now + Cookie.longestLife) }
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
    state.withLock { !$0.isRead ? .unread : $0.table.isEmpty && $0.readFailure == nil ? .empty : .stocked }
  }

  func cookies(for address: HTTPURL) -> [Cookie] { withTable { $0.cookies(for: address, at: $1) } }

  /// Takes a reply's `Set-Cookie` lines. It throws only for the file, once the cookies are in memory.
  func receive(_ lines: [String], from address: HTTPURL) throws {
    let now = clock.now
    let cookies = lines.compactMap {
      SetCookie($0)?.cookie(from: address, now: now, suffixes: suffixes)
    }
    let isSecure = address.origin.isTrustworthy
    withTable { table, now in
      for cookie in cookies where isSecure || !table.hasSecureCookie(shadowedBy: cookie, at: now) {
        table.set(cookie, at: now)
      }
    }
    try save()
  }

  /// Why the file could not be read, the first time that this is asked.
  func takeReadFailure() -> (any Error)? { state.withLock { $0.readFailure.take() } }

  private func withTable<Outcome>(_ body: (inout CookieTable, Date) -> Outcome) -> Outcome {
    let now = clock.now
    if status == .unread { read(at: now) }
    return state.withLock { body(&$0.table, now) }
  }

  private func read(at now: Date) {
    disk.withLock { _ in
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

  /// Whoever has the disk writes for all who are waiting, so parallel replies share a flush.
  private func save() throws {
    guard let file else { return }
    let now = clock.now
    try disk.withLock { _ in
      guard let changes = state.withLock({ $0.table.takeChanges() }) else { return }
      do {
        try file.write(changes, at: now)
      } catch {
        state.withLock { $0.table.putBack(changes) }
        throw error
      }
    }
  }

  /// A leading dot is the usual way to write "and the hosts below".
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
