import Foundation
import MalibuPostgres
import MalibuStorage

extension ParserCheck {
  /// The input is what `malibu.enqueue` has appended: the head, a line end, and the body.
  static let enqueuedRows = ParserCheck(
    "enqueued-rows",
    samples: [
      #"{"method":"POST","url":"http://127.0.0.1:8080/a?b=c","lane":"é/7","headers":{"X-Tag":"1"},"key":"k","hasOwnKey":true,"notBefore":1800000000.5,"priority":-3}"#
        + "\n{\"n\":1}",
      #"{"method":"GET","url":"https://bücher.example/","lane":null,"key":"k","hasOwnKey":false}"#,
    ]
  ) { input in
    let parts = input.split(separator: UInt8(ascii: "\n"), maxSplits: 1, omittingEmptySubsequences: false)
    let body = parts.dropFirst().first.map { Data($0) }
    guard let stored = try admit(head: Data(parts.first ?? Data()), body: body) else { return false }
    try require(try stored.body?.data ?? Data() == body ?? Data(), "an arrival keeps its body")
    return true
  }

  /// The input is what `statement(for:)` has appended, without its checksum and its request.
  static let statementRows = ParserCheck(
    "statement-rows",
    samples: [
      #"{"lane":"a%2Fb","notesSize":0,"origin":"http://127.0.0.1","owner":"@ada","priority":5}"# + "\n",
      #"{"lane":"","notesSize":43,"origin":"http://127.0.0.1","owner":"","priority":0}"# + "\n"
        + Checksum.seal(Data(#"{"expiresAfter":9,"hasOwnKey":true}"#.utf8)).text,
    ]
  ) { input in
    let request = Request.post("http://127.0.0.1/a", storePolicy: .durable)
    let content = try RequestArchive.content(of: request, date: Date(), reference: \.path)
    _ = try admit(head: nil, body: input)
    return try admit(head: nil, body: Checksum.seal(input + content)) != nil
  }

  /// Gives the row's request, unless it is set aside.
  private static func admit(head: Data?, body: Data?) throws -> StoredRequest? {
    var record = Arrival(id: 1, madeAt: 1_800_000_000, head: head, body: body).record
    let text = record.lane.name + record.lane.owner + record.origin
    try require(text.utf8.allSatisfy { (0x20..<0x7F).contains($0) }, "a record's text is printable ASCII")
    let bytes = (head.map { $0 + [UInt8(ascii: "\n")] } ?? Data()) + (body ?? Data())
    try require(
      record.state == .pending || record.content == bytes, "a row that is set aside keeps its bytes")
    record.id = 1
    let store = OfflineStore(store: MemoryRequestStore())
    _ = try store.outbox.write(creating: true) { [record] in try $0.restore(Entry(record)) }
    let totals = try store.totals()
    try require(totals.pending + totals.setAside == 1, "every row becomes an entry")
    return try store.pending().first
  }
}
