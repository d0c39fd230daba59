import Foundation

/// The type of `.main` in `on: .main`.
///
/// Being a type of its own lets the closure that follows be `@MainActor`, which a `DispatchQueue` cannot.
public enum MainQueue: Sendable {
  /// The main queue, and with it the main actor.
  case main

  /// Marks the main queue, because on Linux `DispatchQueue.main` is a new object each time it is read.
  private static let marker: DispatchSpecificKey<Bool> = {
    let key = DispatchSpecificKey<Bool>()
    DispatchQueue.main.setSpecific(key: key, value: true)
    return key
  }()

  /// Whether blocking the caller would hold up the main queue, which after `dispatchMain()` on Linux is
  /// served by threads other than the main one.
  static var isCurrent: Bool {
    Thread.isMainThread || DispatchQueue.getSpecific(key: marker) != nil
  }

  static func matches(_ queue: DispatchQueue) -> Bool {
    queue.getSpecific(key: marker) != nil
  }

  var queue: DispatchQueue { DispatchQueue.main }
}
