import Foundation
import MalibuStorage

/// The sole right, among all processes, to run one recorded transfer and to say how it ended.
final class TransferClaim: Sendable {
  enum Ending {
    case finished
    /// It stays recorded, and is on offer again.
    case interrupted
    /// The record goes. Bytes in a folder of the caller's stay, as they do for any cancelled download.
    case cancelled
    /// The record goes, and so do the bytes.
    case abandoned
  }

  let transfer: UnfinishedTransfer
  private let partialFile: URL?
  private let log: TransferLog
  private let lock: Locked<RunnerLock?>
  private let removed = Locked(false)

  init(on transfer: UnfinishedTransfer, partialFile: URL?, lock: RunnerLock, in log: TransferLog) {
    self.transfer = transfer
    self.partialFile = partialFile
    self.log = log
    self.lock = Locked(lock)
  }

  /// Whether the transfer will never be offered again.
  var isRemoved: Bool { removed.value }

  /// Only the first ending counts.
  func end(_ ending: Ending) throws {
    guard let held = lock.withLock({ $0.take() }) else { return }
    defer { withExtendedLifetime(held) {} }
    guard ending != .interrupted else { return try log.release(transfer.id) }
    try log.remove(transfer.id)
    removed.withLock { $0 = true }
    if ending == .abandoned { removePartialFile() }
    if ending != .finished { removeOwnFolder() }
  }

  /// Nobody else knows of the folder that was made for a download with no destination.
  func removeOwnFolder() {
    guard let folder = try? log.ownFolder(of: transfer.id) else { return }
    try? FileManager.default.removeItem(at: folder)
  }

  /// It is left alone if another download is writing to it.
  private func removePartialFile() {
    guard let partialFile, partialFile.pathExtension == "partial",
      let file = try? File.claim(partialFile, flags: O_WRONLY)
    else { return }
    defer { file.unlock() }
    unlink(partialFile.appendingPathExtension("json").path)
    unlink(partialFile.path)
  }
}

/// Ends a claim as its call ends, before the caller hears the outcome. If that fails the outcome still stands,
/// and the transfer is offered again.
struct TransferRecord: CallRecord {
  /// Beside the transient ones, these may be over by the next launch.
  private static let temporaryFailures: Set<NetworkError.Kind> = [.tls, .invalidResponse, .storage]

  let claim: TransferClaim
  /// Whether an earlier call began the transfer.
  let isContinued: Bool

  func didFinish(_ call: Call, with result: Result<Response, any Error>, wasCancelled: Bool) -> Result<
    Response, any Error
  > {
    let receipt = call.receiptSummary
    switch result {
    case .success(let response):
      try? claim.end(Self.ending(after: response))
    case .failure where wasCancelled:
      didCancel()
      // The download may have made its folder again after the cancellation removed it.
      claim.removeOwnFolder()
    case .failure(let error):
      // A failed refresh says nothing about the transfer, which can go on once the user has signed in.
      try? claim.end(call.lacksToken ? .interrupted : ending(after: call.failure(behind: error)))
    }
    // A transfer that is still on offer needs the address, to find that the server has it all.
    if claim.isRemoved, let record = receipt.finishedUpload { unlink(record) }
    return result
  }

  func didCancel() { try? claim.end(.cancelled) }

  /// A status means what it means to the outbox.
  private static func ending(after response: Response) -> TransferClaim.Ending {
    switch DeliveryOutcome(response, mayHaveArrived: true) {
    case .delivered: .finished
    case .fail: .abandoned
    default: .interrupted
    }
  }

  private func ending(after error: any Error) -> TransferClaim.Ending {
    if error is CancellationError { return .cancelled }
    // A precondition or validator is not recorded, so a later launch would go ahead despite its refusal.
    guard let error = error as? NetworkError else { return isContinued ? .interrupted : .abandoned }
    let isTemporary =
      error.isTransient || error.isSignInChange || Self.temporaryFailures.contains(error.kind)
      || error.response.map(Self.ending) == .interrupted
    return isTemporary ? .interrupted : .abandoned
  }
}
