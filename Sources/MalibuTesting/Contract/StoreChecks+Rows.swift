import Foundation
import Malibu

/// What a store keeps, and what its queries select.
extension StoreChecks {
  func roundTrip() throws {
    let text = String(decoding: 0x20...0x7E, as: UTF8.self)
    let bytes = repeatElement(Data(0...255), count: 4097).reduce(into: Data()) { $0.append($1) }
    let key = Self.key(text + String(repeating: "a", count: 400), owner: text)
    let entries = [
      RequestRecord(id: .min, lane: Self.key(""), priority: .max, size: .min, content: Data()),
      RequestRecord(id: 0, state: .damaged, lane: Self.key("007"), isInLine: false, content: Data([0])),
      RequestRecord(
        id: .max, state: .failed, lane: key, origin: text, priority: .min, size: .max,
        notes: bytes.dropFirst(),
        content: bytes.dropFirst(2)),
    ]
    let lanes = [
      LaneRecord(key: Self.key(""), line: "", rank: .max, dueAt: -1e300),
      LaneRecord(
        key: key, line: text, rank: .min, dueAt: Double(1_800_000_000).nextUp, head: .max, origin: text,
        lease: text, notes: bytes),
    ]
    let marks: [String: Int64] = [text: .max, "a": .min, "A": 0, "a ": 1]
    var totals = StoreTotals()
    totals.pending = Int(Int32.max)
    totals.setAside = 7
    totals.bytes = .max - 1
    totals.lastID = .max
    try apply { changes in
      changes.entries = entries
      changes.lanes = lanes
      changes.marks = marks
      changes.totals = totals
    }
    for entry in entries { try expect(content(of: entry.id), [entry], "entry \(entry.id)") }
    for lane in lanes { try expect(read { try $0.lanes(.keys([lane.key])) }, [lane], "a lane") }
    try expect(read { try $0.marks(["b"] + marks.keys) }, marks, "the marks")
    try expect(read { try $0.marks([]) }, [:], "the marks with no keys")
    try expect(read { try $0.totals().numbers }, totals.numbers, "the totals")
  }

  func changes() throws {
    try apply { changes in
      changes.entries = (1...4).map { Self.entry($0) }
      changes.entries[0].notes = Data([1])
      changes.lanes = [Self.lane("a"), Self.lane("b"), Self.lane("b", owner: "ada"), Self.lane("c")]
      changes.lanes[0].notes = Data([1])
      changes.marks = ["a": 5, "b": 5]
      changes.totals = StoreTotals()
      changes.totals?.pending = 4
    }
    var moved = RequestRecord(
      id: 1, state: .failed, lane: Self.key("b", owner: "ada"), isInLine: false, origin: "b", priority: 2,
      size: 3)
    let rewritten = RequestRecord(id: 2, lane: Self.key("a"), content: Data([9]))
    let leased = LaneRecord(
      key: Self.key("a"), line: "leased", rank: 1, dueAt: 2, head: 3, origin: "b", lease: "c")
    try apply { changes in
      changes.removedEntries = [3, 4, 5]
      changes.entries = [moved, rewritten, Self.entry(4)]
      changes.removedLanes = [Self.key("b"), Self.key("c"), Self.key("d")]
      changes.lanes = [leased, Self.lane("c")]
      changes.marks = ["a": 4]
    }
    moved.content = Self.entry(1).content
    try expect(content(of: 1), [moved], "an entry that was replaced without content")
    try expect(content(of: 2), [rewritten], "an entry that was replaced with content")
    try expect(content(of: 3), [], "an entry that was removed")
    try expect(content(of: 4), [Self.entry(4)], "an entry that was removed and added in one apply")
    try expect(read { try $0.lanes(.keys([leased.key])) }, [leased], "a lane that was replaced")
    try expect(.keys([Self.key("b"), Self.key("b", owner: "ada"), Self.key("c")]), selects: ["adab", "c"])
    try expect(read { try $0.marks(["a", "b"]) }, ["a": 4, "b": 5], "the marks after one was replaced")
    try expect(read { try $0.totals().numbers }, [4, 0, 0, 0], "the totals after changes without totals")
  }

  func entryQueries() throws {
    var held = Self.entry(4, .failed)
    held.isInLine = true
    try apply { changes in
      changes.entries = [
        Self.entry(10), Self.entry(2, .failed), Self.entry(6), held, Self.entry(8),
        Self.entry(3, owner: "ada"),
        Self.entry(9, in: "A"), Self.entry(7, in: ""), Self.entry(5, .damaged, in: "b"),
        Self.entry(11, .failed, in: "b", owner: "ada"),
      ]
    }
    let lane = Self.key("a")
    try expect(.ids([8, 1, 2, 5], withContent: false), selects: [2, 5, 8], inAnyOrder: true)
    try expect(.ids([], withContent: true), selects: [])
    try expect(
      .heads([lane, Self.key("b"), Self.key("a", owner: "ada")]), selects: [3, 4], inAnyOrder: true)
    try expect(.heads([]), selects: [])
    try expect([4, 6, 8, 10]) { .line(lane, after: .min, limit: $0) }
    try expect([8, 10]) { .line(lane, after: 6, limit: $0) }
    try expect([]) { .line(lane, after: .max, limit: $0) }
    try expect([3, 6, 7, 8, 9, 10]) { .list(.pending, lane: nil, owner: nil, after: .min, limit: $0) }
    try expect([8, 9, 10]) { .list(.pending, lane: nil, owner: nil, after: 7, limit: $0) }
    try expect([3, 6, 8, 10]) { .list(.pending, lane: "a", owner: nil, after: 0, limit: $0) }
    try expect([6, 8, 10]) { .list(.pending, lane: "a", owner: "", after: 0, limit: $0) }
    try expect([7]) { .list(.pending, lane: "", owner: nil, after: 0, limit: $0) }
    try expect([2, 4]) { .list(.failed, lane: "a", owner: nil, after: 0, limit: $0) }
    try expect([11]) { .list(.failed, lane: nil, owner: "ada", after: 0, limit: $0) }
    try expect([5]) { .list(.damaged, lane: nil, owner: nil, after: 0, limit: $0) }
    try expect([11, 4, 2]) { .newest(.failed, limit: $0) }
  }

  func laneQueries() throws {
    var leased = Self.lane("f", rank: -9)
    leased.line = "leased"
    try apply { changes in
      changes.lanes = [
        Self.lane("a", rank: 1), Self.lane("b", dueAt: 10), Self.lane("c", dueAt: 9.5, head: 10),
        Self.lane("d", dueAt: 9.5, head: 9), Self.lane("e", rank: -1, dueAt: 99, head: 99), leased,
        Self.lane("a", owner: "x", rank: 5), Self.lane("/origin", owner: "w", head: 0),
      ]
    }
    try expect(
      .keys([Self.key("a"), Self.key("B"), Self.key("b", owner: "x"), Self.key("f")]), selects: ["a", "f"])
    try expect(.keys([]), selects: [])
    let lines = [LaneLine(name: "ready", owner: ""), LaneLine(name: "ready", owner: "x")]
    for limit in [-1, 0, 1, 2, 3, 4, .max] {
      let firsts = [["e", "d", "c", "b", "a"], ["xa"]].flatMap { $0.prefix(max(0, limit)) }
      try expect(.first(in: lines, limit: limit), selects: firsts.sorted())
    }
    try expect(.first(in: [], limit: 1), selects: [])
    try expect(.ownedByOthers(than: [""]), selects: ["xa"])
    try expect(.ownedByOthers(than: ["x", ""]), selects: [])
    try expect(read { try $0.lanes(.ownedByOthers(than: [])).count }, 1, "the number of lanes of any owner")
  }

  func links() throws {
    func links(_ tag: String, _ ids: Int64...) -> [EntryLink] { ids.map { EntryLink(tag: tag, id: $0) } }
    try apply { changes in
      changes.entries = [Self.entry(1), Self.entry(2, .failed), Self.entry(3), Self.entry(10)]
      changes.links = links("a%", 2, 10, 1, 3) + links("a%b", 1, 3) + links("A%", 2)
    }
    try expect([10, 3, 2, 1]) { .linked("a%", before: .max, limit: $0) }
    try expect([2, 1]) { .linked("a%", before: 3, limit: $0) }
    try expect([]) { .linked("a", before: .max, limit: $0) }
    try apply { changes in
      changes.removedEntries = [3]
      changes.entries = [Self.entry(2)]
      changes.removedLinks = links("a%", 1, 10) + links("b", 1)
      changes.links = links("a%", 10) + links("A%", 2)
    }
    try apply { $0.entries = [Self.entry(3)] }
    try expect([10, 2]) { .linked("a%", before: .max, limit: $0) }
    try expect([1]) { .linked("a%b", before: .max, limit: $0) }
    try expect([2]) { .linked("A%", before: .max, limit: $0) }
  }

  private func content(of id: Int64) throws -> [RequestRecord] {
    try read { try $0.entries(.ids([id], withContent: true)) }
  }

  private func expect(_ ids: [Int64], from query: (_ limit: Int) -> EntryQuery) throws {
    for limit in [Int.max, 2, 1, 0, -1] {
      try expect(query(limit), selects: Array(ids.prefix(max(0, limit))))
    }
  }

  private func expect(_ query: EntryQuery, selects ids: [Int64], inAnyOrder: Bool = false) throws {
    let found = try read { try $0.entries(query) }
    try expect(inAnyOrder ? found.map(\.id).sorted() : found.map(\.id), ids, "the ids from \(query)")
    try expect(found.compactMap(\.content), [], "the content from \(query)")
  }

  /// Each of `names` is a lane's owner followed by its name.
  private func expect(_ query: LaneQuery, selects names: [String]) throws {
    let found = try read { try $0.lanes(query) }
    try expect(found.map { $0.key.owner + $0.key.name }.sorted(), names, "the lanes from \(query)")
  }
}
