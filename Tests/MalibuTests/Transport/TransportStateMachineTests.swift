import Foundation
import Malibu
import Testing

@Suite struct AdmissionTests {
  private let a: Origin
  private let b: Origin

  init() throws {
    a = try HTTPURL(absolute: "https://a.test").origin
    b = try HTTPURL(absolute: "https://b.test").origin
  }

  private func drain(_ admission: inout Admission<Int>) -> [Int] {
    var items: [Int] = []
    while let item = admission.next() { items.append(item) }
    return items
  }

  @Test func theEventThreadPollsOnlyWhileThatPays() {
    var polling = PollingPolicy()
    polling.note(wait: 0.01, polled: false)
    #expect(!polling.isWorthwhile(transfers: 1))
    polling.note(wait: 50e-6, polled: false)
    #expect(polling.isWorthwhile(transfers: 1) && !polling.isWorthwhile(transfers: 64))
    polling.note(wait: 0.01, polled: true)
    for _ in 0..<32 {
      #expect(!polling.isWorthwhile(transfers: 1))
      polling.note(wait: 50e-6, polled: false)
    }
    #expect(polling.isWorthwhile(transfers: 1))
  }

  @Test(arguments: [(2, [0, 1]), (0, [0]), (-1, [0])])
  func admitsInOrderUpToTheHostsLimit(limit: Int, first: [Int]) {
    var admission = Admission<Int>(perHost: limit, total: 10)
    for item in 0..<5 { admission.add(item, for: a) }
    #expect(drain(&admission) == first)
    admission.release(a)
    #expect(drain(&admission) == [first.count])
  }

  @Test func hostsTakeTurnsWithinTheTotal() {
    var admission = Admission<Int>(perHost: 5, total: 3)
    for item in 0..<6 { admission.add(item, for: item < 3 ? a : b) }
    #expect(drain(&admission) == [0, 3, 1])
    admission.release(a)
    #expect(drain(&admission) == [4])
  }

  @Test func multiplexingRaisesTheLimitUntilTheHostIsIdle() {
    var admission = Admission<Int>(perHost: 2, total: 1000)
    for item in 0..<101 { admission.add(item, for: a) }
    admission.allowMultiplexing(to: a)
    #expect(drain(&admission).count == 100)
    for _ in 0..<100 { admission.release(a) }
    #expect(drain(&admission) == [100])
    admission.release(a)
    #expect(!admission.isMultiplexed(a))
  }
}

@Suite struct HeadParserTests {
  private func parse(_ lines: [String]) throws -> HeadParser.Head? {
    var parser = HeadParser()
    for line in lines { try Array((line + "\r\n").utf8).withUnsafeBufferPointer { try parser.read($0) } }
    return parser.head
  }

  @Test func keepsOnlyTheFinalBlock() throws {
    let lines = ["HTTP/2 103 ", "x: early", "", "HTTP/2 200 ", "content-length: 7", "", "x: trailer"]
    let head = try #require(try parse(lines))
    #expect(head.statusCode == 200 && head.version == "HTTP/2")
    #expect(head.contentLength == 7 && head.headers["X"] == nil)
    for count in 0..<6 { #expect(try parse(Array(lines.prefix(count))) == nil) }
  }

  @Test(arguments: ["", "HTTP/1.1", "HTTP/1.1 20 OK", "HTTP/1.1 2000", "HTTP/1.1 099", "HTTP/1.1 OK"])
  func refusesABadStatusLine(line: String) {
    #expect(throws: NetworkError.self) { try parse([line]) }
  }

  @Test func limitsTheSizeOfAllBlocksTogether() {
    let block = ["HTTP/1.1 103", "X: " + String(repeating: "x", count: HeadParser.maxSize / 2), ""]
    #expect(throws: NetworkError.self) { try parse(block + block) }
  }
}
