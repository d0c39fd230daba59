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
  private let lock: Locked<File?>

  init(on transfer: UnfinishedTransfer, partialFile: URL?, lock: File, in log: TransferLog) {
    self.transfer = transfer
    self.partialFile = partialFile
    self.log = log
    self.lock = Locked(lock)
  }

  /// Only the first ending counts.
  func end(_ ending: Ending) throws {
    guard let held = lock.withLock({ $0.take() }) else { return }
    defer { held.unlock() }
    guard ending != .interrupted else { return }
    try log.remove(transfer.id)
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
      let file = try? File(partialFile, flags: O_WRONLY | O_NOFOLLOW), (try? file.tryLock()) == true
    else { return }
    defer { file.unlock() }
    guard (try? file.isStillAtItsPath()) == true else { return }
    unlink(partialFile.appendingPathExtension("json").path)
    unlink(partialFile.path)
  }
}
