import Foundation

extension Promise {
  /// Calls `body` as the request at the start of this chain moves its bytes, and returns this same promise.
  ///
  /// Counts rise, come at most every 50 ms apart from the last, and stop before the request's promise settles.
  /// - Parameters:
  ///   - direction: By default the upload of a request that was given a body or a multipart form, and
  ///     otherwise the download.
  ///   - body: Runs off the main thread.
  /// - Returns: This promise.
  @discardableResult
  public func onProgress(
    of direction: TransferProgress.Direction? = nil, _ body: @escaping @Sendable (TransferProgress) -> Void
  ) -> Promise {
    (attachment as? ProgressReporter)?.observe(direction) { body($0) }
    return self
  }

  /// Calls `body` on the main actor as the request moves its bytes, and returns this same promise.
  @discardableResult
  public func onProgress(
    of direction: TransferProgress.Direction? = nil, on main: MainQueue,
    _ body: @escaping @MainActor (TransferProgress) -> Void
  ) -> Promise {
    (attachment as? ProgressReporter)?.observe(direction) { await body($0) }
    return self
  }

  /// A Foundation `Progress` that follows the request, in bytes. Cancelling it cancels this promise.
  ///
  /// On Linux it cannot be observed, only read.
  public func progress(of direction: TransferProgress.Direction? = nil) -> Progress {
    let progress = Progress(totalUnitCount: -1)
    progress.isCancellable = true
    progress.cancellationHandler = { [weak self] in self?.cancel() }
    onProgress(of: direction) { counts in
      progress.totalUnitCount = counts.total ?? -1
      progress.completedUnitCount = counts.completed
    }
    .always { result in
      guard case .success = result, progress.totalUnitCount < 0 else { return }
      progress.totalUnitCount = progress.completedUnitCount
    }
    return progress
  }
}
