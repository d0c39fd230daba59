import Foundation
import MalibuStorage

/// Keeps the room that an SQLite store needs to drain on a full disk, and gives back what it no longer uses.
///
/// Even removing a record needs free space, for the write-ahead log. So a new record is accepted only while
/// a reserve file is in place, which is deleted when the disk is full.
struct DiskSpace: Sendable {
  private static let step: Int64 = 64 << 10
  private static let reserveSizes: ClosedRange<Int64> = (2 * step)...(64 * step)

  let reserve: URL

  /// Call it before committing new records. It throws if there is no room for them and the reserve.
  func keepRoomToDrain(_ database: Database) throws {
    let size = try database.sizes().total
    // With the database file allocated ahead, a checkpoint needs no new space.
    try database.allocate(size + Self.step, inStepsOf: Self.step)
    let wanted = min(
      max(size / 4 / Self.step * Self.step, Self.reserveSizes.lowerBound), Self.reserveSizes.upperBound)
    let file = try File(reserve, flags: O_WRONLY | O_CREAT)
    guard try file.size() < wanted else { return }
    do {
      try file.allocate(wanted)
    } catch {
      throw NetworkError(
        kind: .storage, reason: (error as? NetworkError)?.reason, underlyingError: Database.LackOfSpace())
    }
  }

  func release() { unlink(reserve.path) }

  /// Shrinks a file that is nearly all free pages, which costs only a copy of the few that are not.
  func giveBack(_ database: Database) throws {
    let (total, free) = try database.sizes()
    guard free >= 2 * Self.step, total - free <= max(free / 4, 2 * Self.step) else { return }
    release()
    try database.execute(script: "VACUUM")
    try database.checkpoint(truncating: true)
    try File(reserve, flags: O_WRONLY | O_CREAT).allocate(Self.reserveSizes.lowerBound)
  }
}

extension Error {
  var isLackOfSpace: Bool { (self as? NetworkError)?.underlyingError is Database.LackOfSpace }
}
