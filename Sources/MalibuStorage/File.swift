import Foundation
import MalibuCore

/// An open file. Unlike `FileHandle` it is closed in child processes, and its errors name the path.
package final class File: Sendable {
  package let url: URL
  private let descriptor: Int32

  /// Opens a file. One that is created is for its owner alone, unless `mode` says otherwise.
  package init(_ url: URL, flags: Int32, mode: mode_t = 0o600, blaming kind: NetworkError.Kind = .storage)
    throws
  {
    self.url = url
    descriptor = open(url.path, flags | O_CLOEXEC, mode)
    guard descriptor < 0 else { return }
    let code = errno
    let mayPass = [EMFILE, ENFILE, ENOMEM, EIO].contains(code)
    throw NetworkError(kind: mayPass ? .storage : kind, reason: Self.failure("open", url, code: code).reason)
  }

  /// Opens a regular file that a caller wants sent.
  /// - Throws: `.invalidRequest`, with the path; or `.storage` if the fault is not the file's, and may pass.
  package static func toSend(_ url: URL) throws -> File {
    guard url.isFileURL else { throw NetworkError(kind: .invalidRequest, reason: "\(url) is not a file URL") }
    // Opening a pipe would otherwise block until it has a writer.
    let file = try File(url, flags: O_RDONLY | O_NONBLOCK, blaming: .invalidRequest)
    guard try file.status().st_mode & S_IFMT == S_IFREG else {
      throw NetworkError(kind: .invalidRequest, reason: "\(url.path) is not a regular file")
    }
    return file
  }

  deinit { if descriptor >= 0 { close(descriptor) } }

  package func size() throws -> Int64 { Int64(try status().st_size) }

  /// The next bytes, or `nil` at the end.
  package func read(upTo limit: Int = 256 << 10) throws -> Data? {
    var piece = Data(count: limit)
    let count = try piece.withUnsafeMutableBytes { buffer in
      try attempt("read") { Foundation.read(descriptor, buffer.baseAddress, limit) }
    }
    piece.count = count
    return count == 0 ? nil : piece
  }

  package func write(_ data: Data) throws {
    try data.withUnsafeBytes { whole in
      var rest = whole
      while !rest.isEmpty {
        let count = try attempt("write") { Foundation.write(descriptor, rest.baseAddress, rest.count) }
        rest = UnsafeRawBufferPointer(rebasing: rest[count...])
      }
    }
  }

  package func empty() throws { try attempt("truncate") { Int(ftruncate(descriptor, 0)) } }

  /// Whether ``url`` still names this file, rather than nothing or a newer one.
  package func isStillAtItsPath() throws -> Bool {
    var named = stat()
    let opened = try status()
    return stat(url.path, &named) == 0 && named.st_ino == opened.st_ino && named.st_dev == opened.st_dev
  }

  package func synchronize() throws { try attempt("flush") { Int(fsync(descriptor)) } }

  /// Takes the exclusive lock if it is free. The system releases it when its holder dies, however that is.
  package func tryLock() throws -> Bool {
    if flock(descriptor, LOCK_EX | LOCK_NB) == 0 { return true }
    guard errno == EWOULDBLOCK else { throw Self.failure("lock", url) }
    return false
  }

  /// Waits for a lock that any number of holders can share.
  package func lockShared() throws { try attempt("lock") { Int(flock(descriptor, LOCK_SH)) } }

  /// Closing would not do: a child process that is just starting still has a copy of the descriptor.
  package func unlock() { flock(descriptor, LOCK_UN) }

  package static func failure(_ action: String, _ url: URL, code: Int32 = errno) -> NetworkError {
    NetworkError(kind: .storage, reason: "cannot \(action) \(url.path): \(SystemError.text(code))")
  }

  private func status() throws -> stat {
    var status = stat()
    try attempt("examine") { Int(fstat(descriptor, &status)) }
    return status
  }

  @discardableResult
  private func attempt(_ action: String, _ call: () -> Int) throws -> Int {
    while true {
      let result = call()
      if result >= 0 { return result }
      guard errno == EINTR else { throw Self.failure(action, url) }
    }
  }
}
