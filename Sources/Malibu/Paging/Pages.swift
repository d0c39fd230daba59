import Foundation

/// The pages of a listing. Each is fetched when the loop asks for it, and each loop starts from the first.
///
/// It ends after the last page, after an error, or rather than repeat a request that it has made.
public struct Pages<Value: Sendable>: AsyncSequence, Sendable {
  /// A page.
  public typealias Element = TypedResponse<Value>

  let source: any PageSource
  let first: any TypedRequestConvertible<Value>
  let after: @Sendable (Element) throws -> (any TypedRequestConvertible<Value>)?
  /// A server can link onwards for ever, and each request is remembered.
  var maxCount: Int = 1_000_000

  /// Starts from the first page. Nothing is sent yet.
  public func makeAsyncIterator() -> AsyncIterator { AsyncIterator(pages: self) }

  /// Fetches pages one by one.
  public struct AsyncIterator: AsyncIteratorProtocol {
    private enum Position {
      case start, end
      case after(Element)
    }

    private let pages: Pages
    private var position: Position = .start
    private var seen: Set<PageIdentity> = []
    private var count: Int = 0

    fileprivate init(pages: Pages) { self.pages = pages }

    /// The next page, or `nil` after the last. Cancelling the task cancels the request.
    public mutating func next() async throws -> Element? {
      guard let typed = try advance() else { return nil }
      if let identity = pages.source.identity(of: typed.request),
        !seen.insert(identity).inserted
      {
        return nil
      }
      count += 1
      guard count <= pages.maxCount else {
        throw NetworkError(kind: .responseTooLarge, reason: "there are more than \(pages.maxCount) pages")
      }
      try Task.checkCancellation()
      let page = try await pages.source.load(typed, cachePolicy: nil).value
      position = .after(page)
      return page
    }

    /// Leaves the position at the end, where it stays unless a page arrives.
    private mutating func advance() throws -> (any TypedRequestConvertible<Value>)? {
      defer { position = .end }
      switch position {
      case .start: return pages.first
      case .after(let page): return try pages.after(page)
      case .end: return nil
      }
    }
  }
}

/// A client as its pages see it, whatever its endpoint type.
protocol PageSource: Sendable {
  func load<Value>(_ typed: some TypedRequestConvertible<Value>, cachePolicy: CachePolicy?) -> Promise<
    TypedResponse<Value>
  >

  /// It is `nil` if the request cannot be compared, or is not valid, which sending it will report.
  func identity(of request: Request) -> PageIdentity?
}

/// What tells one page's request from another's. A cursor may be in the URL, a header or the body.
struct PageIdentity: Hashable {
  /// A digest, because the server chooses how long a link is.
  private let digest: String

  init(method: Request.Method, url: String, headers: [String: String], body: Data?) {
    let text = "\(method) \(url)\n\(Headers(headers))\n\n\(body?.base64EncodedString() ?? "-")"
    digest = SHA256.hex(of: text, digits: 32)
  }
}
