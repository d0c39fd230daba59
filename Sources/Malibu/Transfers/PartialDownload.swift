import Foundation
import MalibuStorage

/// The hidden file that a download grows in, beside its destination, and the note that lets it be resumed.
final class PartialDownload {
  /// Users' folders hold this format, so a key may be added but never changed.
  private struct Note: Codable {
    var version: Int = 1
    /// A digest, because a URL may hold a secret.
    let source: String
    let point: ResumePoint
  }

  private let file: File
  private let noteFile: URL?
  private let source: String
  private var note: Note?
  private var isMoved: Bool = false

  /// If another download holds the file at `url`, this one gets a file of its own, which is not resumable.
  init(at url: URL, source: HTTPURL, mayResume: Bool) throws {
    let flags = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW
    self.source = SHA256.hex(of: source.string)
    // The last holder may have renamed the file between the opening and the locking.
    if mayResume, case let usual = try File(url, flags: flags, mode: 0o666), try usual.tryLock(),
      try usual.isStillAtItsPath()
    {
      file = usual
      noteFile = url.appendingPathExtension("json")
    } else {
      file = try File(url.appendingPathExtension(UUID().uuidString), flags: flags | O_EXCL, mode: 0o666)
      noteFile = nil
    }
    note = noteFile.flatMap { try? JSONDecoder().decode(Note.self, from: Data(contentsOf: $0)) }
  }

  /// What an earlier download of the same URL left, and how many bytes of it there are.
  func resumePoint() throws -> (ResumePoint, Int64)? {
    guard let note, note.version == 1, note.source == source, note.point.validator.isFieldValue else {
      return nil
    }
    let size = try file.size()
    return size > 0 && size < note.point.total ?? .max ? (note.point, size) : nil
  }

  /// The old bytes go before the new note comes, so that a crash never pairs the two.
  func restart(at point: ResumePoint?) throws {
    try file.empty()
    note = nil
    guard let noteFile else { return }
    unlink(noteFile.path)
    guard let point else { return }
    let fresh = Note(source: source, point: point)
    try File(noteFile, flags: O_WRONLY | O_CREAT | O_EXCL).write(JSONEncoder().encode(fresh))
    note = fresh
  }

  func append(_ chunk: Data) throws { try file.write(chunk) }

  /// One step, so that the destination is always either the old file or the whole new one.
  func move(to destination: URL) throws {
    if let noteFile { unlink(noteFile.path) }
    note = nil
    // A private file must not become readable by being replaced.
    var old = stat()
    if stat(destination.path, &old) == 0, old.st_mode & S_IFMT == S_IFREG {
      chmod(file.url.path, old.st_mode & 0o777)
    }
    guard rename(file.url.path, destination.path) == 0 else { throw File.failure("write", destination) }
    isMoved = true
  }

  /// Keeps the bytes only if a later download could use them.
  func leave() {
    if !isMoved, note == nil || (try? file.size()) == 0 {
      if let noteFile { unlink(noteFile.path) }
      unlink(file.url.path)
    }
    file.unlock()
  }
}
