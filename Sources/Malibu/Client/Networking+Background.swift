import Foundation

extension Networking {
  /// The downloads and file uploads that are recorded and that no process is running, oldest first.
  ///
  /// Only a `.background` client has any. Nothing continues by itself, or while the process is gone.
  public func unfinishedTransfers() throws -> [UnfinishedTransfer] {
    try session.transfers?.idleTransfers() ?? []
  }

  /// Resumes a download, or sends an upload again from its start, with today's hooks and credentials.
  ///
  /// It needs a 2xx, and fails with `.invalidRequest` if the transfer is running or no longer recorded.
  /// - Returns: The promise of the response, whose `body` is the downloaded file, or `nil` for an upload.
  @discardableResult
  public func continueTransfer(_ transfer: UnfinishedTransfer) -> Promise<TypedResponse<URL?>> {
    session.continueTransfer(
      transfer.id, as: order(for: transfer.request, isStreamed: transfer.destination != nil))
  }

  /// Forgets a transfer and removes what it has downloaded. The files of an upload are left alone.
  /// - Returns: `false` if the transfer is running or no longer recorded.
  @discardableResult
  public func discardTransfer(_ transfer: UnfinishedTransfer) throws -> Bool {
    guard let claim = try session.transfers?.claim(transfer.id) else { return false }
    try claim.end(.abandoned)
    return true
  }
}
