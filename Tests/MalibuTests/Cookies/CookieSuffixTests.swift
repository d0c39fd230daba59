import Foundation
import TestSupport
import Testing

@testable import Malibu

@Suite struct CookieSuffixTests {
  private static let names: [(String, Bool)] = [
    ("com", true), ("unlisted", true), ("co.uk", true), ("co.uk.", true), ("a.co.uk", false), ("a.ck", true),
    ("b.a.ck", false), ("www.ck", false), ("kobe.jp", true), ("a.kobe.jp", true), ("city.kobe.jp", false),
    ("xn--55qx5d.cn", true), ("a.xn--55qx5d.cn", false),
  ]

  @Test(arguments: names) func readsEveryKindOfRule(name: String, isSuffix: Bool) throws {
    let rules = "// a.co.uk\n\ncom\nco.uk and a remark\r\n*.ck\n!www.ck\n*.kobe.jp\n!city.kobe.jp\n公司.cn\n"
    let file = try TemporaryFolder().write(rules, to: "list.dat")
    #expect(try #require(PublicSuffixList(path: file.path)).contains(name) == isSuffix)
  }

  @Test(.enabled(if: LibPSL() != nil, "libpsl is not installed"), arguments: names)
  func libpslAndTheSystemsListAgree(name: String, isSuffix: Bool) {
    #expect([LibPSL()?.contains(name), PublicSuffixList.system?.contains(name)] == [isSuffix, isSuffix])
  }

  @Test func aMissingOrEmptyFileIsNoList() throws {
    let folder = try TemporaryFolder()
    let files = [folder.file("missing"), try folder.write("// nothing\n", to: "empty")]
    #expect(files.allSatisfy { PublicSuffixList(path: $0.path) == nil })
  }

  @Test func withNoListDomainCookiesAreHostOnlyAndOthersNeverAsk() throws {
    let asked = Locked(0)
    let jar = CookieJar(in: nil, clock: SystemClock()) {
      asked.withLock { $0 += 1 }
      return nil
    }
    try jar.receive(
      ["a=1", "b=2; Domain=co.uk", "c=3; Domain=other.uk"], from: HTTPURL(absolute: "https://a.co.uk/"))
    #expect(jar.all().map(\.description) == ["a for a.co.uk/", "b for a.co.uk/"] && asked.value == 1)
  }
}
