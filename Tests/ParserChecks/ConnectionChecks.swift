import Foundation
import Malibu
import MalibuCurl

extension ParserCheck {
  static let addresses = ParserCheck(
    "addresses", samples: ["192.168.10.1", "::ffff:100.64.0.1", "2002:a00:1::2", "64:ff9b::1.2.3.4"]
  ) { data in
    guard let address = AddressPolicy.Address(data.text) else { return false }
    try require(AddressPolicy.Address(address.ip) == address, "an address reads back as it is written")
    let embedded = address.bytes.count == 4 ? AddressPolicy.Address("64:ff9b::" + address.ip) : address
    try require(embedded?.isPublic == address.isPublic, "NAT64 does not change a verdict")
    return true
  }

  static let trailers = ParserCheck(
    "trailers", samples: ["Sum: 1\r\n folded\r\nb:\r\n\r\nHTTP/1.1 404\r\nc: d"]
  ) { data in
    var parser = HeadParser()
    for line in (Data("HTTP/1.1 200\na: b\n\n".utf8) + data).split(
      separator: 10, omittingEmptySubsequences: false)
    {
      guard (try? (Array(line) + [10]).withUnsafeBufferPointer { try parser.read($0) }) != nil else {
        return false
      }
    }
    try require(
      parser.head?.statusCode == 200 && parser.head?.headers.count == 1, "trailers leave the head alone")
    try require(parser.trailers?.count ?? 0 <= HeadParser.maxFields, "trailers are bounded")
    return parser.trailers != nil
  }
}
