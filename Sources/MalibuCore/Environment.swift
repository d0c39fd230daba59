import Foundation

/// The process's environment, one variable at a time. `ProcessInfo` copies all of it on each reading.
package enum Environment {
  /// The variable's value, unless it is unset or empty.
  package static func value(of name: String) -> String? {
    getenv(name).flatMap { $0.pointee == 0 ? nil : String(cString: $0) }
  }
}
