import Malibu
import Testing

@Suite struct BypassListTests {
  private static let cases: [(list: String, direct: [String], proxied: [String])] = [
    ("", [], ["a.test"]), ("a.test, *", ["b.test", "[::1]"], []), ("*:81", ["a.test:81"], ["a.test"]),
    ("A.test.", ["a.test", "b.a.test.:81"], ["ba.test", "a.test.b"]),
    (".a.test", ["a.test", "b.a.test"], []),
    ("*.a.test", ["b.a.test", "c.b.a.test"], ["a.test", "ba.test"]),
    ("a.test:81 b.test:80", ["a.test:81", "c.a.test:81", "b.test"], ["a.test", "b.test:81"]),
    ("bücher.test", ["xn--bcher-kva.test"], []),
    ("127.1,10.0.0.1:81", ["127.0.0.1", "10.0.0.1:81"], ["10.0.0.1"]),
    ("10.16.0.0/12", ["10.31.2.3"], ["10.32.0.0", "10.16.0.1.test", "[a10::]"]),
    ("0:0::1,[fd00::2]:81", ["[::1]:9", "[fd00::2]:81"], ["[fd00::2]", "[::2]"]),
    ("fc00::/7,[fe80::]/10", ["[fdff::1]", "[fe80::1%25lo]"], ["[fe00::1]", "252.0.0.1"]),
    ("10.0.0.0/33,10.0.0.0/-1,10.0.0.0/,a.test:x,a.test/8,*.,.,:,[", [], ["10.0.0.0", "a.test"]),
  ]

  @Test(arguments: cases)
  func picksTheHostsThatSkipTheProxy(list: String, direct: [String], proxied: [String]) throws {
    let bypassed = try (direct + proxied).filter {
      BypassList(list).contains(try HTTPURL(absolute: "http://" + $0).origin)
    }
    #expect(bypassed == direct)
  }
}
