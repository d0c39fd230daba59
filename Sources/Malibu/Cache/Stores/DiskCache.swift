import Foundation
import MalibuStorage

/// A cache in an SQLite file, which processes can share. It evicts the entries that were used longest ago.
///
/// Writes are gathered and made shortly afterwards, or when the process exits. This process sees them at once.
/// An exit drops those that it cannot make within half a second.
public final class DiskCache: Cache {
  /// When entries expire under the policies that the app controls.
  public let defaultExpiration: CacheExpiration

  private let maxSize: Int
  private let journal: CacheJournal

  /// Creates a cache of at most `maxSize` bytes in `directory`, or opens the one that is there.
  ///
  /// Nothing is created until an entry is stored.
  /// - Throws: `.storage` if `directory` is not a file URL, or is a file.
  public convenience init(
    directory: URL, maxSize: Int = 256 << 20, defaultExpiration: CacheExpiration = .never
  ) throws {
    guard directory.isFileURL,
      access(directory.path, F_OK) != 0 || access(directory.path + "/.", F_OK) == 0 || errno != ENOTDIR
    else {
      throw NetworkError(kind: .storage, reason: "\(directory.path) is not a folder")
    }
    self.init(in: directory, maxSize: maxSize, defaultExpiration: defaultExpiration)
  }

  init(in directory: URL, maxSize: Int, defaultExpiration: CacheExpiration = .never) {
    self.maxSize = maxSize
    self.defaultExpiration = defaultExpiration
    journal = CacheJournal.shared(
      for: directory.absoluteURL.appendingPathComponent("cache.sqlite", isDirectory: false))
    journal.maxSize.withLock { $0 = maxSize }
  }

  /// The entries under a key. One that is damaged is left out.
  public func entries(for key: CacheKey) -> [CacheEntry] { journal.entries(for: key) }

  /// Whether it is known, with no I/O, that no account has an entry for the resource.
  func isKnownToLack(_ resource: () -> String) -> Bool { journal.isKnownToLack(resource) }

  /// Adds an entry.
  public func store(_ entry: CacheEntry, for key: CacheKey) {
    let size = entry.size
    let change: CacheChange =
      size <= maxSize
      ? .store(entry, key, size: size, limit: maxSize) : .remove(.variant(entry.variant, of: key))
    journal.add(change, to: key.resource)
  }

  /// Removes entries. A selection that spans resources is removed from the file before this returns.
  public func remove(_ selection: CacheSelection) throws {
    guard let resource = selection.onlyResource else {
      return try journal.flush(then: .remove(selection))
    }
    journal.add(.remove(selection), to: resource)
  }

  /// Writes what is waiting, and gives the bytes that the entries take.
  public func size() throws -> Int {
    try journal.flush()
    return try journal.file.size()
  }
}
