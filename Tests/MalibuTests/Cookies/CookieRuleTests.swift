import Foundation
import Malibu
import Testing

@Suite struct CookieRuleTests {
  private static let syntax: [(String, String)] = [
    ("a=1", "a=1"), (" a \t= 1 2 ; x", "a=1 2"), (#"a="b=c,d""#, #"a="b=c,d""#), ("a=", "a="), ("é=ü", "é=ü"),
    ("bare", "bare"), ("=v", "v"), ("", ""), ("=", ""), (";a=1", ""), ("a=\u{1}", ""), ("a=1; x=\u{7F}", ""),
    ("a=1\r\nX: y", ""), ("a=1;;; Unknown=2;", "a=1"), ("a=1; Max-Age=0", ""), ("a=1; Max-Age=-5", ""),
    ("a=1; Max-Age=0x", "a=1"), ("a=1; Max-Age=-", "a=1"), ("a=1; Max-Age=0; max-age=9", "a=1"),
    ("a=1; Max-Age=9; Expires=1 Jan 1990 0:0:0", "a=1"), ("a=1; Expires=1 Jan 1990 0:0:0; Expires=no", ""),
    ("a=1; SameSite=None", ""), ("a=1; SameSite=none; Secure", "a=1"),
    ("a=1; SameSite=Strict; HttpOnly", "a=1"),
    ("__Secure-a=1", ""), ("__sEcUrE-a=1", ""), ("__Secure-a=1; Secure", "__Secure-a=1"),
    ("__Host-a=1; Secure; Path=/", "__Host-a=1"), ("__Host-a=1; Secure", ""), ("__host-a=1; Path=/", ""),
    ("__Host-a=1; Secure; Path=/x", ""), ("__Host-a=1; Secure; Path=/; Domain=www.example.com", ""),
    ("=__Host-a=1; Secure; Path=/", ""), ("__Secure-a; Secure", ""),
  ]

  @Test(arguments: syntax) func readsALine(line: String, expected: String) async throws {
    let rig = CookieRig()
    try await rig.set([line])
    #expect(try await rig.sent() == expected)
    #expect(rig.names.count == (expected.isEmpty ? 0 : 1))
  }

  private static let scopes: [(String, String, String, Bool)] = [
    ("", "https://a.test/", "http://A.test:81/", true), ("", "https://a.test/", "https://b.a.test/", false),
    ("Domain=", "https://a.test/", "https://b.a.test/", false),
    ("Domain=.A.test", "https://b.a.test/", "https://c.d.a.test/", true),
    ("Domain=a.test", "https://a.test/", "https://ba.test/", false),
    ("Domain=a.test", "https://ba.test/", "https://a.test/", false),
    ("Domain=b.a.test", "https://a.test/", "https://b.a.test/", false),
    ("Domain=\u{212A}.test", "https://k.test/", "https://k.test/", false),
    ("Domain=test", "https://a.test/", "https://a.test/", false),
    ("Domain=co.uk", "https://a.co.uk/", "https://a.co.uk/", false),
    ("Domain=co.uk.", "https://a.co.uk./", "https://b.co.uk./", false),
    ("Domain=github.io", "https://github.io/", "https://github.io/", true),
    ("Domain=github.io", "https://github.io/", "https://a.github.io/", false),
    ("Domain=amazonaws.com", "https://a.s3.amazonaws.com/", "https://amazonaws.com/", false),
    ("Domain=0.0.1", "http://127.0.0.1/", "http://127.0.0.1/", false),
    ("Domain=127.0.0.1", "http://127.0.0.1/", "http://0x7f.1/", true),
    ("", "https://a.test/x/y", "https://a.test/x", true),
    ("", "https://a.test/x/y", "https://a.test/", false),
    ("Path=no", "https://a.test/x/y?z/", "https://a.test/x/q", true),
    ("Path=/x", "https://a.test/", "https://a.test/x/y", true),
    ("Path=/x", "https://a.test/", "https://a.test/xy", false),
    ("Path=/x", "https://a.test/", "https://a.test/X", false),
    ("Path=/x/", "https://a.test/", "https://a.test/x", false),
    ("Secure", "https://a.test/", "http://a.test/", false),
    ("Secure", "http://a.test/", "https://a.test/", false),
    ("Secure", "http://localhost/", "http://localhost/", true),
    ("Secure", "http://[::1]/", "http://[::1]/", true),
    ("Secure", "http://127.a.test/", "http://127.a.test/", false),
  ]

  @Test(arguments: scopes)
  func goesOnlyWhereItBelongs(attribute: String, from: String, to: String, isSent: Bool) async throws {
    let rig = CookieRig()
    try await rig.set(["a=1; " + attribute], from: from)
    #expect(try await rig.sent(to: to) == (isSent ? "a=1" : ""))
  }

  @Test(arguments: [
    "Sat, 06 Feb 2027 08:49:37 GMT", "Saturday, 06-Feb-27 08:49:37 GMT", "Sat Feb  6 08:49:37 2027",
    "Sat, 06-Feb-2027 08:49:37 UTC", "6th FEBRUARY 2027 8:49:37am", "2027/feb/6 08:49:37 +0900",
    #""08:49:37 6 feb 27""#,
  ])
  func readsOldDates(text: String) async throws {
    let rig = CookieRig()
    try await rig.set(["a=1; Expires=" + text])
    #expect(rig.api.cookies.all().map(\.expires) == [Date(timeIntervalSince1970: 1_801_903_777)])
  }

  @Test(arguments: [
    "", "0", "30 Feb 2027 00:00:00", "0 Feb 2027 00:00:00", "6 Feb 2027", "6 Feb 1600 00:00:00",
    "6 Feb 2027 24:00:00", "6 Feb 2027 00:60:00", "6 Feb 2027 00:00:60", "6 Feb 20277 00:00:00",
    "6 Feb 2027 1a:00:00", "6 Fe 2027 00:00:00",
  ])
  func aBadDateLeavesASessionCookie(text: String) async throws {
    let rig = CookieRig()
    try await rig.set(["a=1; Expires=" + text])
    #expect(rig.api.cookies.all().map(\.expires) == [nil])
  }

  @Test func expiresByTheClientsClockWithin400Days() async throws {
    let rig = CookieRig()
    try await rig.set(["a=1; Max-Age=10", "b=2; Max-Age=" + String(repeating: "9", count: 400), "c=3"])
    rig.clock.advance(by: 10)
    #expect(try await rig.sent() == "b=2; c=3")
    rig.clock.advance(by: 400 * 86_400 - 10)
    #expect(rig.names == ["c"])
  }

  @Test func ordersByPathAndThenByFirstArrival() async throws {
    let rig = CookieRig()
    try await rig.set(["z=1", "a=2; Domain=example.com", "m=3; Path=/x", "z=4", "gone=5", "gone=; Max-Age=0"])
    #expect(try await rig.sent(to: CookieRig.site + "x") == "m=3; z=4; a=2")
  }

  @Test func plainHTTPCannotTouchASecureCookie() async throws {
    let rig = CookieRig()
    try await rig.set(["a=1; Secure"])
    try await rig.set(
      ["a=2", "a=3; Path=/x", "a=4; Domain=example.com", "a=; Max-Age=0", "b=5"],
      from: "http://www.example.com/")
    #expect(try await rig.sent(to: CookieRig.site + "x") == "a=1; b=5")
  }

  @Test func limitsSizes() async throws {
    let rig = CookieRig()
    let long = String(repeating: "x", count: 4095)
    try await rig.set(["a=" + long, "bb=" + long, "c=1; Path=/" + long.prefix(1024)])
    #expect(rig.api.cookies.all().map(\.description) == ["a for www.example.com/", "c for www.example.com/"])
  }

  @Test func aFullDomainKeepsSecureAndRecentlyUsedCookies() async throws {
    let rig = CookieRig()
    try await rig.set(
      ["safe=1; Secure; Path=/x", "used=1"] + (0..<177).map { "c\($0)=1; Path=/x" } + ["old=1; Max-Age=1"])
    rig.clock.advance(by: 1)
    try await rig.set(["new1=1", "new2=1"])
    #expect(rig.names == ["safe", "used"] + (1..<177).map { "c\($0)" } + ["new1", "new2"])
  }

  @Test func aFullJarDropsTheLeastRecentlyUsed() async throws {
    let rig = CookieRig()
    for host in 0...100 { try await rig.set((0..<30).map { "c\($0)=1" }, from: "https://h\(host).test/") }
    #expect(rig.names.count == 3000 && rig.api.cookies.all(for: "https://h0.test/").isEmpty)
  }
}
