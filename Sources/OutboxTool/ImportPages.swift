import Malibu
import MalibuStorage

/// Where an import may commit, since workers send what it has committed while it goes on.
///
/// A batch that may have arrived must be repeated whole, and `onDelivery` may have to edit an entry's children. So
/// no page ends within a batch, or between a parent and its child.
struct ImportPages {
  /// For the first member of a batch or a parent, the last entry that must be on its page.
  private var reaches: [Int64: Int64] = [:]
  private var firstMembers: [String: Int64] = [:]
  /// For each entry, a hash of the file up to its end.
  private var fingerprints: [Int] = []

  /// Call it for each entry of the first reading, with the reader's digest.
  mutating func note(_ entry: Entry, digest: String) {
    fingerprints.append(digest.hashValue)
    for parent in entry.namedParents { reaches[parent] = entry.id }
    guard let key = entry.notes.batchKey else { return }
    let first = firstMembers[key] ?? entry.id
    firstMembers[key] = first
    reaches[first] = entry.id
  }

  /// The last entry that must be committed with this one.
  func reach(of id: Int64) -> Int64 { reaches[id] ?? id }

  /// Whether a later reading has found the same as the first in this many entries.
  func agrees(with digest: String, after count: Int) -> Bool {
    fingerprints.indices.contains(count - 1) && fingerprints[count - 1] == digest.hashValue
  }
}
