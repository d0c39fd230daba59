import Foundation
import Malibu
import MalibuStorage

/// Finding records by state, position and tag.
extension StoreChecks {
  /// As much of a stored request's envelope as gives a record its tags.
  private struct Envelope: Encodable {
    let format: Int = 2
    let date: Double = 0
    let lane: String
    let after: [Int64]
  }

  func order() throws {
    try insert([5, 1, 10, 3])
    try insert([4, 2], .failed)
    try store.change(1) { $0?.attempts = 1 }
    let lists: [(Int, [Int64])] = [(.max, [1, 3, 5, 10]), (2, [1, 3]), (0, []), (-1, [])]
    for (limit, expected) in lists {
      try expect(ids(limit: limit), expected, "records(.pending, limit: \(limit))")
    }
    try expect(ids(.failed), [2, 4], "the failed list")
    try expect(ids(.damaged), [], "the damaged list")
  }

  func paging() throws {
    try insert([20, 2, 4, 12, 6, 8, 10])
    try insert([5, 7], .failed)
    let pages: [(Int64?, Int, [Int64])] = [
      (nil, 3, [2, 4, 6]), (6, 3, [8, 10, 12]), (12, 3, [20]), (20, 3, []), (12, 1, [20]), (3, 2, [4, 6]),
      (5, .max, [6, 8, 10, 12, 20]), (.min, 1, [2]), (.max, 1, []), (2, 0, []), (2, -1, []),
    ]
    for (id, limit, expected) in pages {
      let subject = "the page of \(limit) after \(id.map { String($0) } ?? "nil")"
      try expect(page(after: id, limit: limit), expected, subject)
    }
    try expect(page(.failed, after: 5), [7], "the failed page after 5")
  }

  func tags() throws {
    // SQL's LIKE would confuse these: it ignores case, and takes "_" and "%" for wildcards.
    let lanes = ["a_b", "axb", "A_b", "a_b", "a_bc", "a b", "a_b"]
    for (id, lane) in zip(Int64(1)..., lanes).reversed() {
      let content = try Self.content(lane: lane, after: id == 7 ? [1, 2] : [])
      try store.insert(RequestRecord(id: id, size: 10, content: content), within: StoreLimits())
    }
    try insert([8])
    let lane = "lane//a_b"
    try expect(page(tag: lane), [1, 4, 7], "the records tagged \(lane)")
    try expect(page(tag: lane, after: 1, limit: 1), [4], "the page of 1 after 1 tagged \(lane)")
    try expect(page(tag: "lane//"), [8], "the records in the default lane")
    try expect(page(tag: "after/1") + page(tag: "after/2"), [7, 7], "the record with several tags")
    try expect(page(tag: "lane//none"), [], "the records with an unused tag")
    try expectTags(.pending, "lane//a_", [lane, "lane//a_bc"])
    try expectTags(.pending, "lane//a%", ["lane//a%20b"])
    try expectTags(
      .pending, "lane//", ["lane//", "lane//A_b", "lane//a%20b", lane, "lane//a_bc", "lane//axb"])

    try store.change(7) { $0?.state = .failed }
    try expect(
      [page(tag: lane), page(.failed, tag: lane)], [[1, 4], [7]], "\(lane) after a record has failed")
    try expectTags(.pending, "after/", [])
    try expectTags(.failed, "", ["after/1", "after/2", lane])

    let moved = try Self.content(lane: "new", after: [])
    try store.change(2) { $0?.content = moved }
    try store.change(all: [4]) { $0?.content = moved }
    try expect(
      [page(tag: "lane//new"), page(tag: lane)], [[2, 4], [1]], "two tags after contents have changed")
    try expectTags(.pending, "lane//ax", [])

    try store.change(5) { $0 = nil }
    try expectTags(.pending, "lane//a_", [lane])
    try store.removeAll(.failed)
    try expectTags(.failed, "", [])
  }

  private func page(
    _ state: RequestRecord.State = .pending, tag: String? = nil, after id: Int64? = nil, limit: Int = .max
  ) throws -> [Int64] {
    try store.records(state, tag: tag, after: id, limit: limit).map(\.id)
  }

  /// The protocol promises no order.
  private func expectTags(_ state: RequestRecord.State, _ prefix: String, _ expected: [String]) throws {
    try expect(
      store.tags(state, startingWith: prefix).sorted(), expected,
      "tags(.\(state), startingWith: \"\(prefix)\")")
  }

  private static func content(lane: String, after: [Int64]) throws -> Data {
    try RequestArchive.pack(Envelope(lane: lane, after: after), Data())
  }
}
