import Foundation

/// A failure that comes from a promise itself rather than from the work behind it.
///
/// Later versions may add values, so compare with `==` or give a `switch` a `default`.
public struct PromiseError: Error, Hashable, Sendable, CustomStringConvertible {
  /// What went wrong, as a sentence.
  public let description: String

  private init(_ description: String) {
    self.description = description
  }

  /// The time given to ``Promise/timeout(_:)`` ran out.
  public static let timedOut = PromiseError("The promise did not settle before its timeout.")

  /// A `then` or `recover` closure returned the very promise that it was meant to settle.
  public static let returnedItself = PromiseError(
    "A closure returned the promise that it was meant to settle, which would wait for itself forever.")

  /// ``race(_:)`` was given no promises.
  public static let emptyRace = PromiseError("A race needs at least one promise.")
}

extension PromiseError: LocalizedError {
  /// The same text as ``description``.
  public var errorDescription: String? { description }
}
