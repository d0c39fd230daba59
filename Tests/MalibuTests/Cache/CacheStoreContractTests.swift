import Foundation
import Malibu
import TestSupport
import Testing

@Suite final class CacheStoreContractTests: Sendable {
  enum Kind: CaseIterable { case memory, disk, hybrid }

  private let folder: TemporaryFolder

  init() throws { folder = try TemporaryFolder() }
  deinit { folder.remove() }

  private func make(_ kind: Kind, maxSize: Int = 1 << 20) throws -> any Cache {
    switch kind {
    case .memory: MemoryCache(maxSize: maxSize)
    case .disk: try DiskCache(directory: folder.url, maxSize: maxSize)
    case .hybrid:
      HybridCache(MemoryCache(maxSize: 1000), try DiskCache(directory: folder.url, maxSize: maxSize))
    }
  }

  private func key(_ resource: String, _ account: String = "") -> CacheKey {
    CacheKey(resource: resource, account: account)
  }

  private func entry(_ variant: String = "", size: Int = 1000, expires: Double? = nil, group: String? = nil)
    -> CacheEntry
  {
    CacheEntry(
      variant: variant, statusCode: 200, headers: [:], data: Data(repeating: 10, count: size - 256),
      requested: Date(timeIntervalSince1970: 1), received: Date(timeIntervalSince1970: 2.5),
      expires: expires.map(Date.init(timeIntervalSince1970:)), group: group)
  }

  private func held(_ names: String, by cache: any Cache) throws -> String {
    try names.filter { try !cache.entries(for: key(String($0))).isEmpty }
  }

  @Test(arguments: Kind.allCases) func entriesComeBackWholeAndInOrder(kind: Kind) throws {
    let cache = try make(kind)
    var entries = [
      entry("z", size: 256, expires: -.infinity, group: ""), entry("y", expires: 9, group: "é"), entry(),
    ]
    entries[1].headers = ["ETag": "\"a:b\"", "X-Empty": ""]
    for entry in [entry("y", size: 300)] + entries { try cache.store(entry, for: key("a")) }
    #expect(try cache.entries(for: key("a")) == entries)
    #expect(try cache.size() == entries.map(\.size).reduce(0, +))
    #expect(try cache.entries(for: key("a")) == entries)
    #expect(try cache.entries(for: key("a", "ann")).isEmpty)
  }

  @Test(arguments: Kind.allCases) func theLeastRecentlyUsedGoesFirst(kind: Kind) throws {
    let cache = try make(kind, maxSize: 3000)
    for name in ["a", "b", "c"] { try cache.store(entry(), for: key(name)) }
    #expect(try cache.size() == 3000 && held("a", by: cache) == "a")
    try cache.store(entry(), for: key("d"))
    #expect(try cache.size() == 3000 && held("abcd", by: cache) == "acd")
    try cache.store(entry(size: 3001), for: key("a"))
    #expect(try cache.size() == 2000 && held("abcd", by: cache) == "cd")
  }

  @Test(arguments: Kind.allCases) func aKeysVariantsAreUsedTogether(kind: Kind) throws {
    let cache = try make(kind, maxSize: 3000)
    for name in ["a", "b", "c"] { try cache.store(entry(), for: key(name)) }
    _ = try cache.size()
    try cache.store(entry("second"), for: key("a"))
    #expect(try cache.size() == 3000 && held("abc", by: cache) == "ac")
    #expect(try cache.entries(for: key("a")).count == 2)
  }

  @Test(arguments: Kind.allCases, [true, false]) func removal(kind: Kind, isWritten: Bool) throws {
    let cache = try make(kind)
    let cases: [(CacheSelection, String)] = [
      (.variant("", of: key("a")), "bc"), (.variant("", of: key("a", "ann")), "abc"), (.resource("b"), "ac"),
      (.group("g"), "ac"), (.expired(by: Date(timeIntervalSince1970: 5)), "ab"), (.all, ""),
    ]
    for (selection, left) in cases {
      try cache.store(entry(), for: key("a"))
      try cache.store(entry(expires: 6, group: "g"), for: key("b"))
      try cache.store(entry(expires: 5), for: key("c"))
      if isWritten { _ = try cache.size() }
      try cache.remove(selection)
      #expect(try held("abc", by: cache) == left && cache.size() == 1000 * left.count, "\(selection)")
    }
  }

  @Test func aSmallFirstCacheHidesNoVariant() throws {
    let cache = HybridCache(MemoryCache(maxSize: 2000), MemoryCache())
    for variant in ["x", "y"] { try cache.store(entry(variant), for: key("a")) }
    try cache.store(entry(), for: key("b"))
    #expect(try cache.entries(for: key("a")).count == 2)
    try cache.store(entry("large", size: 5000), for: key("a"))
    for _ in 0..<2 { #expect(try cache.entries(for: key("a")).count == 3) }
  }
}
