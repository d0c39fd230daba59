import Foundation

/// The system's error numbers, in words.
package enum SystemError {
  package static func isOutOfDescriptors(_ code: Int32) -> Bool { code == EMFILE || code == ENFILE }

  package static func text(_ code: Int32) -> String {
    isOutOfDescriptors(code)
      ? "the process has run out of file descriptors (see ulimit -n)" : String(cString: strerror(code))
  }
}
