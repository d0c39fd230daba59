import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport
import Testing

/// Requests that are stored by the caller's own transaction.
@Suite(.enabled(if: Postgres.isAvailable), .timeLimit(.minutes(3))) struct ArrivalTests {
  let fleet: Fleet
  let sql: SQLConnection
  let server: LoopbackServer

  init() async throws {
    fleet = try await Fleet()
    sql = try await fleet.connect()
    server = try LoopbackServer { _ in .status(204) }
  }

  @discardableResult
  private func enqueue(_ path: String, _ more: String = "") throws -> [String] {
    try sql.run(
      "select malibu.enqueue(queue => $1, method => 'POST', url => $2\(more))",
      [fleet.queue, "\(server.url)/\(path)"])
  }

  @Test func onlyWhatIsCommittedIsSent() async throws {
    let api = fleet.worker()
    for (path, end) in [("undone", "ROLLBACK"), ("done", "COMMIT")] {
      try sql.run("BEGIN")
      try sql.run(api.offlineStore.statement(for: .write(path, to: server)))
      try sql.run(end)
    }
    let request = try await server.waitForRequests(1)[0]
    #expect(request.text == #"{"path":"done"}"# && request.headers["Idempotency-Key"] != nil)
    try await eventually { try api.offlineStore.totals().pending == 0 }
    #expect(server.paths == ["/done"])
  }

  @Test func anOpenTransactionDelaysNobodyInItsLane() async throws {
    let api = fleet.worker()
    let slow = try await fleet.connect()
    try slow.run("BEGIN")
    try slow.run(api.offlineStore.statement(for: .write("slow", to: server)))
    try enqueue("sql")
    try await api.enqueue(.write("swift", to: server))
    try await server.waitForRequests(2)
    try slow.run("COMMIT")
    try await server.waitForRequests(3)
    #expect(server.paths == ["/sql", "/swift", "/slow"])
  }

  @Test func aLaterWriteFollowsABacklogOfArrivals() async throws {
    try sql.run(
      "select malibu.enqueue($1, 'POST', $2 || n) from generate_series(1, 1100) n",
      [fleet.queue, "\(server.url)/"])
    let api = fleet.producer()
    try await api.enqueue(.write("last", to: server))
    let paths = try api.offlineStore.pending().map { $0.request.resource.split(separator: "/").last ?? "" }
    #expect(paths == (1...1100).map { "\($0)"[...] } + ["last"])
  }

  @Test func aLaterWriteFollowsAnArrivalThatCouldNotBeTakenAtFirst() async throws {
    let own = try await Fleet(ownDatabase: true)
    let admin = try await own.connect()
    try admin.run("CREATE SEQUENCE tries")
    try admin.run(
      """
      CREATE FUNCTION fail_twice() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN
        IF nextval('tries') <= 2 THEN RAISE 'not now'; END IF;
        RETURN NULL;
      END $$
      """)
    try admin.run("CREATE TRIGGER failing BEFORE DELETE ON malibu.arrivals EXECUTE FUNCTION fail_twice()")
    let api = own.producer()
    try admin.run(api.offlineStore.statement(for: .write("first", to: server)))
    try await api.enqueue(.write("later", to: server))
    let paths = try api.offlineStore.pending().map { String($0.request.resource.suffix(6)) }
    #expect(paths == ["/first", "/later"])
  }

  @Test func aClientThatDoesNotSendSeesAndRemovesArrivals() async throws {
    let store = fleet.producer().offlineStore
    try enqueue("a")
    #expect(try store.totals().pending == 1)
    try enqueue("b", ", lane => 'x'")
    #expect(try store.pending(lane: "x").count == 1)
    try enqueue("c")
    try store.removeAll()
    #expect(try store.totals().pending == 0)
    #expect(try sql.run("select count(*) from malibu.arrivals where queue = $1", [fleet.queue]) == ["0"])
  }

  @Test func enqueueInSQLSendsWhatItWasGiven() async throws {
    let text = "é ' \\ \" $1 ; --\n"
    let key = try enqueue("plain?q=1", #", body => '{"n":1}', lane => 'a'"#)
    try sql.run(
      "select malibu.enqueue($1, 'put', $2, body => $3, lane => 'a', headers => $4, key => 'mine')",
      [fleet.queue, "\(server.url)/typed", text, #"{"content-type": "text/plain", "X-Tag": "it's"}"#])
    try enqueue("empty", #", lane => 'a', headers => '{"idempotency-key": "theirs"}'"#)
    let api = fleet.client { $0.baseUrl = server.url }
    api.authenticate(bearerToken: "any")
    #expect(try await api.replay().value.delivered.count == 3)

    let requests = server.requests
    #expect(requests.map { "\($0.method) \($0.target)" } == ["POST /plain?q=1", "PUT /typed", "POST /empty"])
    #expect(requests.map(\.text) == [#"{"n":1}"#, text, ""])
    #expect(requests.prefix(2).map { $0.headers["Content-Type"] } == ["application/json", "text/plain"])
    #expect(requests.map { $0.headers["Idempotency-Key"] } == key + ["mine", "theirs"])
    #expect(requests[1].headers["X-Tag"] == "it's")
    #expect(requests.allSatisfy { $0.headers["Authorization"] == "Bearer any" })
  }

  @Test func enqueueInSQLSchedulesAndRanks() async throws {
    try enqueue("later", ", lane => 'a', not_before => now() + interval '1 hour', priority => 9")
    try enqueue("low", ", lane => 'b'")
    try enqueue("high", ", lane => 'c', priority => 5")
    let api = fleet.client { $0.offline.maxConcurrentLanes = 1 }
    #expect(try await api.replay().value.remaining == 1)
    #expect(server.paths == ["/high", "/low"])
    let due = try #require(api.offlineStore.pending().first?.nextAttempt)
    #expect((3400...3600).contains(due.timeIntervalSinceNow))
  }

  @Test func enqueueInSQLRefusesWhatCouldNeverBeSent() throws {
    let good = "'POST', 'http://127.0.0.1/'"
    let cases = [
      ("'FETCH', 'http://127.0.0.1/'", "method"), ("NULL, 'http://127.0.0.1/'", "method"),
      ("'POST', NULL", "URL"),
      ("'POST', '/hook'", "URL"), ("'POST', 'ftp://127.0.0.1/'", "URL"), ("'POST', 'http:///hook'", "host"),
      ("'POST', 'http://127.0.0.1:99999/'", "port"), ("'POST', 'http://127.0.0.1/a b'", "space"),
      ("'POST', 'http://[::1/'", "host"), ("'GET', 'http://127.0.0.1/', 'x'", "body"),
      ("'POST', 'http://\u{3002}/'", "host"), ("'POST', 'http://é..a/'", "host"),
      ("'POST', 'http://é\u{FF0F}a/'", "host"),
      ("'POST', 'http://' || repeat('é', 70)", "xn--"), ("'POST', 'http://' || repeat('a', 256)", "host"),
      ("'POST', 'http://[:::]/'", "host"), ("'POST', 'http://[127.0.0.1]/'", "host"),
      (good + ", headers => '[]'", "object"), (good + #", headers => '{"a b": "c"}'"#, "name"),
      (good + #", headers => '{"a": "b\r\nc: d"}'"#, "control"),
      (good + #", headers => '{"a": 1}'"#, "string"),
      (good + ", key => ''", "key"), (good + ", not_before => 'infinity'", "not_before"),
    ]
    for (arguments, word) in cases {
      let error = #expect(throws: SQLConnection.Failure.self, "\(arguments)") {
        try sql.run("select malibu.enqueue($1, \(arguments))", [fleet.queue])
      }
      let line = error?.description.prefix { $0 != "\n" } ?? ""
      #expect(line.contains("malibu: ") && line.contains(word), "\(arguments): \(line)")
    }
    for url in ["HTTPS://u:p@[::1]:8443?a#b", "http://bücher.invalid/é", "http://a_b.invalid."] {
      try sql.run("select malibu.enqueue($1, 'DELETE', $2)", [fleet.queue, url])
    }
    #expect(try fleet.producer().offlineStore.pending().count == 3)
  }

  @Test func anInternationalHostThatSQLTakesCanBeSentTo() throws {
    var random = SeededGenerator(seed: 26)
    let scripts: [ClosedRange<UInt32>] = [
      0x80...0x24F, 0x370...0x47F, 0x3000...0x30FF, 0x4E00...0x9FFF, 0xAC00...0xD7FF,
    ]
    var taken = 0
    for round in 0..<500 {
      let letters = (0..<Int.random(in: 1...16, using: &random)).compactMap { index in
        Unicode.Scalar(
          UInt32.random(in: scripts[(round + (round % 2) * index) % scripts.count], using: &random))
      }
      let url = "http://\(String(String.UnicodeScalarView(letters))).invalid/"
      if (try? sql.run("select malibu.enqueue($1, 'POST', $2)", [fleet.queue, url])) != nil { taken += 1 }
    }
    let totals = try fleet.producer().offlineStore.totals()
    #expect(taken > 50 && totals.pending == taken && totals.setAside == 0)
  }

  @Test func aRowThatCannotBeReadIsSetAsideAndHoldsUpNothing() async throws {
    for (head, body) in [("NULL", "NULL"), ("NULL", "'junk'"), ("'{'", "'kept'")] {
      try sql.run("select malibu.append($1, \(head), \(body))", [fleet.queue])
    }
    let head = #"{"method": "POST", "url": "http://a b/", "key": "k", "hasOwnKey": false}"#
    try sql.run("select malibu.append($1, convert_to($2, 'UTF8'), NULL)", [fleet.queue, head])
    try enqueue("good")
    let api = fleet.client()
    #expect(try await api.replay().value.remaining == 0)
    #expect(server.paths == ["/good"])
    let damaged = try api.offlineStore.damaged().map { String(decoding: $0.content ?? Data(), as: UTF8.self) }
    #expect(damaged.count == 4 && damaged.prefix(3) == ["", "junk", "{\nkept"])
  }

  @Test func aStatementKeepsItsOptionsAndItsSignIn() async throws {
    let producer = fleet.producer { $0.offline.batching["events"] = .jsonArray(maxCount: 4) }
    producer.offlineStore.account = "ada"
    producer.authenticate(bearerToken: "a token that the worker never has")
    let parent = try await producer.enqueue(.write("parent", to: server, lane: "p"))
    var requests = ["old", "new", "batch", "batch"].map { Request.write($0, to: server) }
    for index in 0..<2 { requests[index].delivery.supersedes = "value" }
    for index in 2..<4 { requests[index].delivery.batch = "events" }
    requests[1].delivery.after = [parent.id]
    for request in requests { try sql.run(producer.offlineStore.statement(for: request)) }

    let api = fleet.client { $0.offline.batching["events"] = .jsonArray(maxCount: 4) }
    #expect(try await api.replay().value.remaining == 4)
    api.offlineStore.account = "ada"
    #expect(try await api.replay().value.remaining == 0)
    #expect(server.paths == ["/parent", "/new", "/batch"])
    #expect(server.requests.last?.text == #"[{"path":"batch"},{"path":"batch"}]"#)
  }

  @Test func aStatementHasTheOwnerThatEnqueueGives() async throws {
    // Each client orders the set of its sign-ins in its own way.
    for number in 0..<12 {
      let producer = fleet.producer()
      producer.authenticate(bearerToken: "token \(number)")
      if number > 0 { producer.offlineStore.account = "ada" } else { producer.middleware = { $0.resolve() } }
      try sql.run(producer.offlineStore.statement(for: .write("\(number)", to: server)))
    }
    let api = fleet.client()
    api.offlineStore.account = "ada"
    #expect(try await api.replay().value.delivered.count == 12)
  }

  @Test func expiryIsOnTheDatabasesClock() async throws {
    let producer = fleet.producer { $0.clock = ManualClock(now: Date() - 7200) }
    var request = Request.write("fresh", to: server)
    request.delivery.expiresAfter = 3600
    try await producer.enqueue(request)
    try sql.run(producer.offlineStore.statement(for: request))
    let api = fleet.client { $0.clock = ManualClock(now: Date() + 7200) }
    #expect(try await api.replay().value.delivered.count == 2)
  }

  @Test func filesGoIntoTheDatabase() async throws {
    let folder = try TemporaryFolder()
    let bytes = Data((0..<300_000).map { UInt8(truncatingIfNeeded: $0 &* 7) })
    let file = try folder.write(bytes, to: "file")
    var form = MultipartForm()
    form.append(file: file, name: "part")
    let producer = fleet.producer()
    try await producer.enqueue(.upload(file: file, to: "\(server.url)/file"))
    try sql.run(producer.offlineStore.statement(for: .upload(multipart: form, to: "\(server.url)/form")))
    folder.remove()
    #expect(try await fleet.client().replay().value.delivered.count == 2)
    #expect(server.requests.first?.body == bytes && server.requests.last?.body.range(of: bytes) != nil)
  }

  @Test func whatCannotWorkIsRefusedWhenItIsStored() async throws {
    let large = try TemporaryFolder().write("", to: "large")
    try FileHandle(forWritingTo: large).truncate(atOffset: 64 << 20 + 1)
    var resumable = Request.post("\(server.url)/files")
    resumable.body = .resumable(ResumableFile(url: large, metadata: [:], chunkSize: 1 << 20))
    let api = fleet.producer()
    for (request, word) in [(resumable, "resumable"), (.upload(file: large, to: server.url), "64 MiB")] {
      let errors = [
        #expect(throws: NetworkError.self) { try api.offlineStore.statement(for: request) },
        await #expect(throws: NetworkError.self) { try await api.enqueue(request) },
      ]
      for error in errors { #expect(error?.kind == .invalidRequest && error?.reason.contains(word) ?? false) }
    }
    let local = fleet.producer { $0.offline.store = MemoryRequestStore() }
    #expect(throws: NetworkError.self) { try local.offlineStore.statement(for: .write("a", to: server)) }
    #expect(try api.offlineStore.totals().pending == 0)
  }

  @Test func queuesDoNotSeeEachOther() async throws {
    try enqueue("sql")
    try await fleet.producer().enqueue(.write("swift", to: server))
    let other = try await Fleet().client()
    try await other.offlineStore.drain(timeout: 30)
    try other.offlineStore.removeAll()
    #expect(try server.requests.isEmpty && other.offlineStore.pending().isEmpty)
    #expect(try fleet.producer().offlineStore.totals().pending == 2)
  }
}
