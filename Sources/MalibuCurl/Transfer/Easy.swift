import CMalibuCurl
import Foundation
import MalibuCore

/// One libcurl easy handle, and the memory that libcurl borrows for as long as the handle lives.
final class Easy {
  let handle: UnsafeMutableRawPointer
  /// The transfer that the callbacks are for. The engine holds it for as long as libcurl has the handle.
  @exclusivity(unchecked) unowned(unsafe) var transfer: Transfer?
  /// The headers that ``headerLines`` were made from.
  var described: (headers: Headers, suppressed: [String])?
  /// The pool that the handle is in, if it is not the usual one. It has to outlive the handle.
  var pool: ConnectionPool?
  /// What judges the addresses that it connects to. There is none if it goes through a proxy.
  var addressPolicy: AddressPolicy?
  /// What explains a failure to load a certificate.
  var tls: TLSPolicy?
  /// The proxy or Unix socket that it connects to in place of the server, in words.
  var detour: String?
  var hasSecureProxy: Bool = false
  var offersHTTP3: Bool = false
  /// Whether it has an option that the next transfer must not inherit.
  var isSingleUse: Bool = false
  private var hasLargeBuffer: Bool = false
  private var resolveLines: UnsafeMutablePointer<curl_slist>?
  private var headerLines: UnsafeMutablePointer<curl_slist>?
  private var proxyLines: UnsafeMutablePointer<curl_slist>?
  private let errorBuffer: UnsafeMutablePointer<CChar>

  init() throws {
    guard let handle = curl_easy_init() else {
      throw NetworkError.lacking("a libcurl handle")
    }
    self.handle = handle
    errorBuffer = .allocate(capacity: Int(CURL_ERROR_SIZE))
    errorBuffer.pointee = 0
    try set(CURLOPT_ERRORBUFFER, pointer: errorBuffer)
  }

  deinit {
    curl_easy_cleanup(handle)
    curl_slist_free_all(headerLines)
    curl_slist_free_all(proxyLines)
    curl_slist_free_all(resolveLines)
    errorBuffer.deallocate()
  }

  func set(_ option: CURLoption, _ value: Int) throws {
    try check(malibu_set_long(handle, option, value), option)
  }

  func set(_ option: CURLoption, _ value: String) throws {
    try value.withCString { try set(option, pointer: $0) }
  }

  func set(_ option: CURLoption, size: Int64) throws {
    try check(malibu_set_offset(handle, option, curl_off_t(size)), option)
  }

  func set(_ option: CURLoption, pointer: UnsafeRawPointer?) throws {
    try check(malibu_set_pointer(handle, option, pointer), option)
  }

  func set(_ option: CURLoption, blob: [UInt8]) throws {
    try blob.withUnsafeBytes { bytes in
      var blob = curl_blob(
        data: UnsafeMutableRawPointer(mutating: bytes.baseAddress), len: bytes.count,
        flags: UInt32(CURL_BLOB_COPY))
      try set(option, pointer: &blob)
    }
  }

  func set(_ option: CURLoption, callback: curl_write_callback) throws {
    try check(malibu_set_data_callback(handle, option, callback), option)
  }

  /// A line for the proxy is sent to an HTTP proxy, or else to nobody.
  func add(headerLine line: UnsafePointer<CChar>, isForProxy: Bool = false) throws {
    guard
      let list = curl_slist_append(isForProxy ? proxyLines : headerLines, line)
    else { throw NetworkError.lacking("a header list") }
    if isForProxy { proxyLines = list } else { headerLines = list }
    try set(isForProxy ? CURLOPT_PROXYHEADER : CURLOPT_HTTPHEADER, pointer: list)
  }

  /// libcurl puts the line in the multi's cache of names, where it never expires.
  func resolve(by line: String) throws {
    guard let list = curl_slist_append(resolveLines, line) else { throw NetworkError.lacking("a host list") }
    resolveLines = list
    try set(CURLOPT_RESOLVE, pointer: list)
  }

  /// This empties the cache too, since libcurl prunes it by the lifetime that the finishing handle has. Entries
  /// from `resolve` stay.
  func bypassDNSCache() {
    isSingleUse = true
    try? set(CURLOPT_DNS_CACHE_TIMEOUT, 0)
  }

  /// Has the next transfer read in large steps if the last had a large body. libcurl allocates its buffer anew for
  /// each, so that would only slow small ones.
  func expectBodies(ofSize size: Int) {
    let isLarge = size > 64 << 10
    guard isLarge != hasLargeBuffer else { return }
    hasLargeBuffer = isLarge
    try? set(CURLOPT_BUFFERSIZE, isLarge ? 256 << 10 : Int(CURL_MAX_WRITE_SIZE))
  }

  func removeHeaderLines() throws {
    try set(CURLOPT_HTTPHEADER, pointer: nil)
    try set(CURLOPT_PROXYHEADER, pointer: nil)
    curl_slist_free_all(headerLines.take())
    curl_slist_free_all(proxyLines.take())
    described = nil
  }

  /// A refused option can leave libcurl less strict than asked, so none is allowed to fail quietly.
  func check(_ code: CURLcode, _ option: CURLoption) throws {
    guard code != CURLE_OK else { return }
    let name = curl_easy_option_by_id(option).map { String(cString: $0.pointee.name) } ?? "an option"
    throw NetworkError(
      kind: .invalidRequest, reason: "libcurl refused \(name): \(String(cString: curl_easy_strerror(code)))")
  }

  func number(_ info: CURLINFO) -> Int { malibu_get_long(handle, info) }

  /// libcurl keeps a transfer's first complaint, even one about an attempt to connect that another has made good.
  func forgetMessage() { errorBuffer.pointee = 0 }

  /// libcurl's own words for `code`.
  func message(for code: CURLcode) -> String {
    errorBuffer.pointee == 0 ? String(cString: curl_easy_strerror(code)) : String(cString: errorBuffer)
  }

  var metrics: Metrics {
    func seconds(_ info: CURLINFO) -> TimeInterval { TimeInterval(malibu_get_offset(handle, info)) / 1e6 }
    var metrics = Metrics()
    metrics.isReusedConnection = number(CURLINFO_NUM_CONNECTS) == 0
    if !metrics.isReusedConnection {
      let connected = seconds(CURLINFO_CONNECT_TIME_T)
      metrics.dns = seconds(CURLINFO_NAMELOOKUP_TIME_T)
      metrics.connect = max(0, connected - metrics.dns)
      metrics.tls = max(0, seconds(CURLINFO_APPCONNECT_TIME_T) - connected)
    }
    metrics.bytesSent = Int64(malibu_get_offset(handle, CURLINFO_SIZE_UPLOAD_T))
    metrics.bytesReceived = Int64(malibu_get_offset(handle, CURLINFO_SIZE_DOWNLOAD_T))
    return metrics
  }
}
