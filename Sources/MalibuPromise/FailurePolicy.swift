/// Which errors a `fail` handler hears.
public enum FailurePolicy: Sendable {
  /// Every error but `CancellationError`.
  case notCancelled
  /// Every error, `CancellationError` included.
  case allErrors

  func includes(_ error: any Error) -> Bool {
    self == .allErrors || !(error is CancellationError)
  }
}
