import Foundation

/// Reads one environment variable. `ProcessInfo.environment` copies all of them on each access.
package enum Environment {
  /// The variable's value, unless it is unset or empty.
  package static func value(of name: String) -> String? {
    getenv(name).flatMap { $0.pointee == 0 ? nil : String(cString: $0) }
  }
}

/// Describes `errno` values for error messages.
package enum SystemError {
  package static func isOutOfDescriptors(_ code: Int32) -> Bool { code == EMFILE || code == ENFILE }

  package static func text(_ code: Int32) -> String {
    isOutOfDescriptors(code)
      ? "the process has run out of file descriptors (see ulimit -n)" : String(cString: strerror(code))
  }
}
