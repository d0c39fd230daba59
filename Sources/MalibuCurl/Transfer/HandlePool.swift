import MalibuCore

/// Easy handles that have finished a transfer, kept for the next one that sets the same options.
///
/// A handle is never reset, so it only goes to a request of the same origin and shape, which overwrites all
/// that differs. libcurl's cookie engine is off, so nothing else carries over.
struct HandlePool {
  struct Shape: Hashable {
    private let origin: Origin
    private let method: Request.Method
    private let hasBody: Bool
    private let presentsCertificate: Bool

    /// Gives `nil` for a transfer that is too rare or too long for its handle to be worth keeping.
    init?(_ transfer: Transfer) {
      let request = transfer.request
      guard transfer.upload == nil, transfer.bufferLimit != nil, request.decompresses,
        !transfer.isOnFreshConnection, !transfer.needsHTTP1, transfer.cleartextHTTP2 != .opening
      else {
        return nil
      }
      origin = transfer.origin
      method = request.method
      hasBody = request.body != nil
      presentsCertificate = transfer.presentsCertificate
    }
  }

  /// A class, since changing an array in a dictionary would allocate frames for the dictionary's accessors.
  private final class Stack {
    @exclusivity(unchecked) var handles: [Easy] = []
  }

  private static let maxHandles: Int = 256

  private var idle: [Shape: Stack] = [:]
  /// One shape usually follows itself, and comparing costs less than hashing.
  private var latest: (shape: Shape, stack: Stack)?
  private var count: Int = 0

  mutating func take(_ shape: Shape) -> Easy? {
    guard let easy = stack(for: shape).handles.popLast() else { return nil }
    count -= 1
    return easy
  }

  mutating func keep(_ easy: Easy, for shape: Shape) {
    guard !easy.isSingleUse else { return }
    if count >= Self.maxHandles { self = HandlePool() }
    stack(for: shape).handles.append(easy)
    count += 1
  }

  private mutating func stack(for shape: Shape) -> Stack {
    if let latest, latest.shape == shape { return latest.stack }
    // Starting afresh drops the shapes that are no longer used, with no need to track which they are.
    if idle.count >= Self.maxHandles { self = HandlePool() }
    let stack = idle[shape] ?? Stack()
    idle[shape] = stack
    latest = (shape, stack)
    return stack
  }
}
