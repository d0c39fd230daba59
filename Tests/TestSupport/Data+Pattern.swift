import Foundation

extension Data {
  /// Bytes that count up and start again. The period is prime, so a lost or repeated block shows.
  ///
  /// Joining a sequence would go byte by byte through generic code, which takes minutes under a sanitizer.
  package static func pattern(count: Int) -> Data {
    var data = Data(0..<251)
    while data.count < count { data.append(data) }
    return Data(data.prefix(count))
  }
}
