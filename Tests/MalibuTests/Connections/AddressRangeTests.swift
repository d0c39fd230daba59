import Malibu
import Testing

/// Nothing here makes a connection.
struct AddressRangeTests {
  private static let refusedIPv4: [String] = """
    0.0.0.0 0.255.255.255 10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 127.255.255.255 \
    169.254.0.0 169.254.255.255 172.16.0.0 172.31.255.255 192.0.0.0 192.0.0.255 192.0.2.1 192.88.99.1 \
    192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.0 240.0.0.0 \
    255.255.255.255
    """.split(separator: " ").map(String.init)

  private static let publicIPv4: [String] = """
    1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 128.0.0.0 169.253.255.255 \
    169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 \
    223.255.255.255
    """.split(separator: " ").map(String.init)

  private func isAllowed(_ ip: String) throws -> Bool {
    AddressPolicy.publicOnly.allows(try #require(AddressPolicy.Address(ip), "\(ip)"))
  }

  @Test func anIPv4AddressIsJudgedAlikeInEveryForm() throws {
    for ip in Self.refusedIPv4 + Self.publicIPv4 {
      let bytes = try #require(AddressPolicy.Address(ip)).bytes.map(Int.init)
      let groups = [0, 2].map { String(bytes[$0] << 8 | bytes[$0 + 1], radix: 16) }.joined(separator: ":")
      for form in [ip, "::ffff:\(ip)", "64:ff9b::\(ip)", "2002:\(groups)::1"] {
        #expect(try isAllowed(form) == Self.publicIPv4.contains(ip), "\(form)")
      }
    }
  }

  @Test func onlyGlobalIPv6IsPublic() throws {
    let refused = """
      :: ::1 ::1.0.0.1 ::ffff:0:1.0.0.1 64:ff9b:1::1.0.0.1 100::1 1fff:ffff::1 2001::1 2001:1ff::1 2001:db8::1 \
      3fff:fff::1 4000:: fc00:: fdff::1 fe80::1 febf::1 fec0::1 ff02::1
      """
    for ip in refused.split(separator: " ") { #expect(try !isAllowed(String(ip)), "\(ip)") }
    for ip in ["2000::1", "2001:200::1", "2001:db9::1", "2a00::1", "3fff:1000::1"] {
      #expect(try isAllowed(ip), "\(ip)")
    }
  }

  @Test func anAddressIsReadStrictlyAndWrittenOneWay() {
    #expect(AddressPolicy.Address("::FFFF:a00:1", port: 80)?.description == "10.0.0.1:80")
    #expect(AddressPolicy.Address("2001:DB8:0::1")?.description == "[2001:db8::1]:443")
    for text in ["", "a.test", "127.1", "1.2.3.4:80", "1.2.3.256", "1.2.3.4\0", " 1.2.3.4", "[::1]"] {
      #expect(AddressPolicy.Address(text) == nil, "\(text)")
    }
  }
}
