import CBareCurl
import Foundation

/// A load that runs in C, on the calling thread.
final class BareCurlLoad: Load {
  private let client: OpaquePointer

  init(url: URL, width: Int, expectedSize: Int, trusting roots: URL? = nil, posting json: Data? = nil) throws
  {
    let body = json.map { String(decoding: $0, as: UTF8.self) }
    guard
      let client = bare_curl_create(url.absoluteString, Int32(width), expectedSize, roots?.path, body)
    else {
      throw BenchmarkError("Bare libcurl could not be set up. It needs Linux.")
    }
    self.client = client
  }

  deinit { bare_curl_destroy(client) }

  func add(headers: [String: String]) {
    for (name, value) in headers { bare_curl_add_header(client, "\(name): \(value)") }
  }

  func numberURLs(after prefix: String) { bare_curl_number_urls(client, prefix) }

  func run(for seconds: TimeInterval) throws -> [TimeInterval] {
    let record: bare_curl_report = { $0.assumingMemoryBound(to: [TimeInterval].self).pointee.append($1) }
    var latencies: [TimeInterval] = []
    let problem = withUnsafeMutablePointer(to: &latencies) {
      bare_curl_run(client, seconds, record, $0)
    }
    if let problem { throw BenchmarkError(String(cString: problem)) }
    return latencies
  }
}
