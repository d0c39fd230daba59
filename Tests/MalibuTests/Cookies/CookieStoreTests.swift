import Foundation
import Malibu
import MalibuStorage
import TestSupport
import Testing

@Suite struct CookieStoreTests {
  private let folder: TemporaryFolder

  init() throws { folder = try TemporaryFolder() }

  private var file: URL { folder.file(CookieRig.file) }
  private var isUntouched: Bool { (try? FileManager.default.contentsOfDirectory(atPath: folder.path)) == [] }

  private func launch() -> CookieRig { CookieRig(in: folder.url) }

  @Test func persistentCookiesAreOnDiskWithTheResponse() async throws {
    let first = launch()
    try await first.set([
      "z=1; Max-Age=99; Secure; HttpOnly", "session=2", "a=3; Max-Age=9; Domain=example.com",
    ])
    #expect(launch().api.cookies.all() == first.api.cookies.all().filter { $0.name != "session" })
    let later = launch()
    later.clock.advance(by: 9)
    #expect(try await later.sent() == "z=1")
    let modes = try [file.path, file.path + "-wal", file.deletingLastPathComponent().path].map {
      try FileManager.default.attributesOfItem(atPath: $0)[.posixPermissions] as? Int
    }
    withExtendedLifetime(first) { #expect(modes == [0o600, 0o600, 0o700]) }
  }

  @Test func nothingIsCreatedBeforeAPersistentCookie() async throws {
    let rig = launch()
    try await rig.set(["session=1", "gone=; Max-Age=0", "bad=1; Max-Age=9; Domain=other.test"])
    try rig.api.cookies.removeAll()
    #expect(isUntouched)
  }

  @Test func someClientsKeepAllInMemory() async throws {
    for rig in [
      CookieRig(in: folder.url, preset: .ephemeral), CookieRig(in: folder.url) { $0.cookies = .inMemory },
      CookieRig(in: folder.url) { $0.name = nil }, CookieRig(in: folder.url, preset: .custom(.ephemeral)),
    ] {
      try await rig.set(["a=1; Max-Age=9"])
      #expect(rig.names == ["a"] && isUntouched)
    }
  }

  @Test func removalsLast() async throws {
    try await launch().set(["a", "b", "c", "d"].map { $0 + "=1; Max-Age=9" })
    try await launch().set(["a=; Max-Age=0", "b=session"])
    try launch().api.cookies.remove(Cookie(name: "c", value: "", domain: "www.example.com"))
    #expect(launch().names == ["d"])
    try launch().api.cookies.removeAll()
    #expect(launch().names.isEmpty)
  }

  @Test func clientsThatShareTheFileKeepEachOthersCookies() async throws {
    let rigs = [launch(), launch()]
    let writes = try (0..<20).map { number in
      var request = Request.post(CookieRig.site)
      request.body = .data(try JSONEncoder().encode(["c\(number)=1; Max-Age=9"]))
      return rigs[number % 2].api.request(request)
    }
    for write in writes { _ = try await write.value }
    #expect(Set(launch().names) == Set((0..<20).map { "c\($0)" }))
  }

  @Test func aDamagedStoreIsLoggedAndLeftAloneAndFailsNoRequest() async throws {
    let garbage = Data(String(repeating: "not a database ", count: 99).utf8)
    try PrivateFiles.replace(file, with: garbage)
    let rig = launch()
    let entries = Locked<[String]>([])
    rig.api.logger = NetworkLogger(level: .error)
    rig.api.logger.output = LogOutput { entry in entries.withLock { $0.append(entry) } }
    #expect(rig.names.isEmpty)
    try await rig.set(["a=1; Max-Age=9"])
    #expect(try await rig.sent() == "a=1")
    #expect(entries.value.map { $0.contains("cookies.sqlite") } == [true, true])
    #expect(try Data(contentsOf: file) == garbage)
    let added = Cookie(name: "b", value: "2", domain: "a.test")
    #expect(try #require(throws: NetworkError.self) { try rig.api.cookies.add(added) }.kind == .storage)

    try FileManager.default.removeItem(at: file)
    try await rig.set(["c=3; Max-Age=9"])
    #expect(launch().names == ["a", "c"])
  }

  /// Stores that users already have must open for good. The fixture is never regenerated.
  @Test func versionOneOpens() async throws {
    try FileManager.default.copyItem(at: fixture("cookies-v1"), to: folder.file("copy"))
    let rig = CookieRig(in: folder.file("copy"))
    #expect(
      rig.api.cookies.all() == [
        Cookie(
          name: "__Host-id", value: "é=1", domain: "www.example.com", expires: CookieRig.start + 3600,
          isSecure: true, isHTTPOnly: true),
        Cookie(
          name: "shelf", value: "3", domain: "example.com", path: "/books", expires: CookieRig.start + 60,
          isHostOnly: false),
      ])
    #expect(try await rig.sent(to: CookieRig.site + "books/7") == "shelf=3; __Host-id=é=1")
  }
}
