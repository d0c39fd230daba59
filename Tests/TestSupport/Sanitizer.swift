import Foundation

/// The sanitizers that `make sanitize` runs the tests under. They make code many times as slow and as large.
package enum Sanitizer {
  package static let checksThreads: Bool = getenv("TSAN_OPTIONS") != nil
  package static let checksAddresses: Bool = getenv("ASAN_OPTIONS") != nil
  package static let isOn: Bool = checksThreads || checksAddresses
}
