import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite final class CacheOnDiskTests: Sendable {
  private struct Broken: Cache {
    struct Failure: Error {}
    var defaultExpiration: CacheExpiration { .never }
    func entries(for key: CacheKey) throws -> [CacheEntry] { throw Failure() }
    func store(_ entry: CacheEntry, for key: CacheKey) throws { throw Failure() }
    func remove(_ selection: CacheSelection) throws { throw Failure() }
    func size() throws -> Int { throw Failure() }
  }

  private let folder: TemporaryFolder
  private let server: LoopbackServer

  init() throws {
    folder = try TemporaryFolder()
    // The jar refuses this cookie. One that it took would keep the reply out of the cache.
    server = try LoopbackServer { _ in
      .text(
        "the-body",
        headers: [
          "Cache-Control": "max-age=600", "Vary": "Authorization",
          "Set-Cookie": "s=secret-cookie; Domain=other.test",
        ])
    }
  }

  deinit { folder.remove() }

  private func files(_ prefix: String = "cache.sqlite") throws -> [URL] {
    try FileManager.default.subpathsOfDirectory(atPath: folder.path).map(folder.file)
      .filter { $0.lastPathComponent.hasPrefix(prefix) }.sorted { $0.path < $1.path }
  }

  private func probe(_ policy: CachePolicy, _ resources: [String]) async throws -> [Substring] {
    let outcome = try await ChildProcess.run(
      Executable.built("Probe"),
      ["cache", folder.path, server.url.absoluteString, policy.rawValue] + resources)
    #expect(outcome.status == 0, "\(outcome.errors)")
    return outcome.output.split(separator: "\n")
  }

  private func api(_ preset: SessionConfiguration = .default, url: String? = nil) -> Networking<Request> {
    var settings = preset
    settings.directory = folder.url
    settings.name = "probe"
    settings.baseUrl = url ?? server.url.absoluteString
    let api = Networking<Request>(sessionConfiguration: settings)
    api.authenticate(bearerToken: "secret-token")
    return api
  }

  private func sources(_ api: Networking<Request>) async throws -> [Response.Source] {
    [try await api.request(.get("a")).value.source, try await api.request(.get("a")).value.source]
  }

  @Test(arguments: [CachePolicy.useProtocolCachePolicy, .cacheFirstNetworkIfNotFoundOrExpired])
  func aShortProgramLeavesItsEntriesAndNoSecrets(policy: CachePolicy) async throws {
    let resource = "secret-path?token=secret-query"
    #expect(try await probe(policy, [resource]) == ["network"])
    #expect(try await probe(policy, [resource]) == ["cache"])
    let text = try files().map { String(decoding: try Data(contentsOf: $0), as: UTF8.self) }.joined()
    let found = ["the-body", "secret-", "127.0.0.1"].filter { text.contains($0) }
    #expect(found == ["the-body"])
  }

  @Test func processesShareAFile() async throws {
    let names = (0..<40).map(String.init)
    async let first = probe(.networkOnlyUpdateCache, Array(names[..<30]))
    async let second = probe(.networkOnlyUpdateCache, Array(names[10...]))
    _ = try await (first, second)
    let api = api()
    #expect(try names.allSatisfy { try api.cache.response(for: Request.get($0)) != nil })
    try api.cache.remove(Request.get("7"))
    _ = try api.cache.size()
    #expect(try await probe(.useProtocolCachePolicy, ["6", "7"]) == ["cache", "network"])
  }

  @Test(.enabled(if: Executable.isAvailable("python3"))) func aDamagedEntryIsAMiss() async throws {
    _ = try await probe(.useProtocolCachePolicy, ["a"])
    // A changed write-ahead log would be dropped whole, so closing a connection folds it into the file first.
    _ = try await ChildProcess.run(
      Executable.installed("python3"),
      [
        "-c",
        "import sqlite3,sys; c=sqlite3.connect(sys.argv[1]); c.execute('select * from totals'); c.close()",
        try #require(files().first).path,
      ])
    let file = try #require(try files().first)
    var bytes = try Data(contentsOf: file)
    let body = try #require(bytes.range(of: Data("the-body".utf8)))
    bytes[body.lowerBound] ^= 1
    try bytes.write(to: file)
    #expect(try await sources(api()) == [.network, .cache])
  }

  @Test(arguments: [true, false]) func aDamagedFileStartsOver(isSizedFirst: Bool) async throws {
    _ = try await probe(.useProtocolCachePolicy, ["a"])
    for file in try files() { try Data(repeating: 7, count: 8192).write(to: file) }
    let api = api()
    if isSizedFirst { #expect(try api.cache.size() == 0) }
    #expect(try await sources(api) == [.network, .cache])
    #expect(try api.cache.size() > 0)
    #expect(try await probe(.cacheOnly, ["a"]) == ["cache"])
  }

  @Test func aFailingStoreFailsNoRequest() async throws {
    let blocked = try DiskCache(directory: folder.file("file/cache"))
    _ = try folder.write("in the way", to: "file")
    for cache in [Broken(), blocked, HybridCache(Broken(), Broken())] as [any Cache] {
      let api = client(for: server.url) { $0.cache = cache }
      for policy in PolicyTableTests.table.map(\.policy) + [.useProtocolCachePolicy]
      where policy != .cacheOnly {
        for request in [Request.get("a"), PolicyRig.request(.post("a"), group: "g")] {
          #expect(try await api.request(request, cachePolicy: policy).value.isSuccess)
        }
      }
    }
  }

  @Test(arguments: ["default", "ephemeral", "nil", "hybrid", "custom disk", "custom memory", "custom none"])
  func presets(name: String) async throws {
    var settings = name == "ephemeral" ? SessionConfiguration.ephemeral : .default
    if name == "nil" { settings.cache = nil }
    if name == "hybrid" {
      settings.cache = HybridCache(
        MemoryCache(defaultExpiration: .seconds(3600)), try DiskCache(directory: folder.url))
    }
    if name.hasPrefix("custom") {
      let other = URLSessionConfiguration.ephemeral
      other.urlCache =
        name == "custom none"
        ? nil
        : URLCache(
          memoryCapacity: 1 << 20, diskCapacity: name == "custom disk" ? 1 << 20 : 0,
          diskPath: folder.file("foundation").path)
      settings = .custom(other)
    }
    let api = api(settings)
    #expect(try await sources(api) == [.network, ["nil", "custom none"].contains(name) ? .network : .cache])
    _ = try api.cache.size()
    #expect(try files().isEmpty != ["default", "hybrid", "custom disk"].contains(name))
  }

  @Test func customTakesThePolicy() {
    let other = URLSessionConfiguration.ephemeral
    let policies: [URLRequest.CachePolicy: CachePolicy] = [
      .useProtocolCachePolicy: .useProtocolCachePolicy, .returnCacheDataDontLoad: .cacheOnly,
      .returnCacheDataElseLoad: .cacheFirstNetworkIfNotFoundOrExpired,
      .reloadIgnoringLocalCacheData: .reloadIgnoringLocalCacheData,
    ]
    for (theirs, ours) in policies {
      other.requestCachePolicy = theirs
      #expect(SessionConfiguration.custom(other).cachePolicy == ours)
    }
  }

  /// Caches that users already have must open for good. The fixture is never regenerated.
  @Test func versionOneOpens() throws {
    let name = "probe-c84f1b266d24ea78"
    try FileManager.default.copyItem(at: fixture("cache-v1/" + name), to: folder.file(name))
    let api = api(url: "http://127.0.0.1:47613")
    for resource in ["app", "http"] {
      let response = try #require(try api.cache.response(for: Request.get(resource)))
      #expect(PolicyRig.summary(response) == "/\(resource) cache" && response.headers["ETag"] == "\"1\"")
    }
    api.authenticate(bearerToken: "another")
    #expect(try api.cache.response(for: Request.get("app")) == nil)
  }
}
