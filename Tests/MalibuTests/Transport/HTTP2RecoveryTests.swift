import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite(.enabled(if: Nginx.isAvailable, "nginx is not installed")) struct HTTP2RecoveryTests {
  /// The scripted server in Tests/Peers, and a client for it.
  private struct Peer {
    let address: LoopbackServer.ReservedPort
    let process: ChildProcess
    let api: Networking<Request>

    init(_ script: [String], maxAge: TimeInterval = 300) async throws {
      let authority = try await CertificateAuthority.shared()
      let certificate = try await authority.issue()
      address = try LoopbackServer.ReservedPort()
      process = try ChildProcess(
        URL(fileURLWithPath: "/usr/bin/python3"),
        [
          fixture("../Tests/Peers/http2.py").path, "\(address.port)", certificate.file.path,
          certificate.key.path,
        ] + script)
      try await process.waitForOutput("listening")
      api = client(for: try #require(URL(string: "https://127.0.0.1:\(address.port)"))) {
        $0.tls.trustedCertificates = authority.root.file
        $0.mergesIdenticalRequests = false
        $0.httpVersion = .http2
        $0.maxConnectionAge = maxAge
      }
    }

    /// Each request as its connection's number and its action.
    var seen: [Substring] { Array(process.output.split(separator: "\n").dropFirst()) }

    func get(timeout: TimeInterval = 60) -> NetworkPromise {
      var request = Request.get("a")
      request.timeout = timeout
      return api.request(request)
    }
  }

  @Test(
    arguments: [
      ["refuse"], ["ok", "go-away"], ["ok", "go-away-close"], ["ok", "go-away", "refuse", "go-away"],
    ], ["GET", "POST", "file"])
  func aRequestThatWasNotProcessedIsSentAgain(script: [String], kind: String) async throws {
    // A GET is safe to repeat anyway, and gets only one new connection.
    guard kind != "GET" || script.count < 3 else { return }
    let peer = try await Peer(script)
    if script.first == "ok" { _ = try await peer.get().value }
    let file = try TemporaryFolder().write("text", to: "a.txt")
    let request: Request =
      kind == "file" ? .upload(file: file, to: "a") : kind == "GET" ? .get("a") : .post("a")
    #expect(try await peer.api.request(request).toString().timeout(60).value == "ok")
    #expect(peer.seen.map { $0.split(separator: " ")[1] } == (script + ["ok"]).map { $0[...] })
  }

  @Test(arguments: [6, 20])
  func aGETThatLibcurlGivesUpOnGetsOneMoreRound(refusals: Int) async throws {
    let peer = try await Peer(Array(repeating: "refuse", count: refusals))
    #expect(try await kind(of: peer.get()) == (refusals == 6 ? nil : .connectionLost))
    #expect(peer.seen.count == (refusals == 6 ? 7 : 12))
  }

  @Test(arguments: ["close", "reset", "accept-close", "fail", "cut"])
  func aPOSTThatMayHaveBeenProcessedIsNeverRepeated(action: String) async throws {
    let peer = try await Peer(["ok", action])
    _ = try await peer.get().value
    let error = try await failure(of: peer.api.request(.post("a", parameters: ["a": 1])))
    #expect(error.wasSent && error.kind == .connectionLost, "\(error)")
    #expect(peer.seen == ["1 ok", "1 \(action)"])
  }

  @Test(arguments: [["http1"], ["ok", "http1"]], [Request.Method.get, .post])
  func aServerThatRequiresHTTP1GetsIt(script: [String], method: Request.Method) async throws {
    let peer = try await Peer(script)
    if script.first == "ok" { _ = try await peer.get().value }
    let response = try await peer.api.request(Request(method: method, resource: "a")).timeout(30).value
    #expect(response.metrics.httpVersion == "HTTP/1.1")
    #expect(peer.seen.map { String($0.split(separator: " ")[1]) } == script + [method.rawValue])
  }

  @Test func anOldConnectionGetsNoNewRequestsAndKeepsItsStreams() async throws {
    let peer = try await Peer(["hold", "release"], maxAge: 0.1)
    let slow = peer.get()
    try await peer.process.waitForOutput("1 hold")
    // The transport goes by the system's clock.
    try await Task.sleep(for: .seconds(0.15))
    _ = try await peer.get().timeout(30).value
    #expect(try await slow.toString().timeout(30).value == "ok")
    #expect(peer.seen == ["1 hold", "2 release"])
  }

  @Test func aServerThatRefusesEverythingIsGivenUpOn() async throws {
    let peer = try await Peer(Array(repeating: "go-away", count: 30))
    let error = try await failure(of: peer.api.request(.post("a")))
    #expect(!error.wasSent && error.kind == .connectionLost && peer.seen.count == 11, "\(error)")
  }

  @Test(arguments: [Request.Method.post, .get])
  func nginxEndingItsConnectionsFailsNoRequestAndRepeatsNone(method: Request.Method) async throws {
    // As a proxy, nginx reads each body before it answers. libcurl 7 can lose a reply that comes earlier.
    let log = try TemporaryFolder().file("log")
    let backend = try await Nginx.shared().url
    let nginx = try await Nginx(
      server:
        "keepalive_requests 200; location /n/ { access_log \(log.path); proxy_pass \(backend)/protocol?; }")
    let api = client(for: nginx.http2Url) {
      $0.tls.trustedCertificates = nginx.trustedCertificates
      $0.httpVersion = .http2
    }
    try await withThrowingDiscardingTaskGroup { group in
      for worker in 0..<48 {
        group.addTask {
          for index in 0..<100 {
            let request = Request(
              method: method, resource: "n/\(worker)-\(index)", parameters: method == .post ? ["a": 1] : [:])
            _ = try await api.request(request).validate().value
          }
        }
      }
    }
    // nginx has one process, so every earlier request is in its log when it answers this one.
    _ = try await api.request(.get("1k.json")).value
    let paths = try String(contentsOf: log, encoding: .utf8).split(separator: "\n").map {
      $0.split(separator: " ")[6]
    }
    #expect(Set(paths).count == 4800 && (method == .get || paths.count == 4800))
  }

  @Test func aSilentConnectionGetsNoNewRequestsAndKeepsItsStreams() async throws {
    let peer = try await Peer(["ok", "silence", "ok", "release"])
    _ = try await peer.get().value
    let slow = peer.get()
    try await peer.process.waitForOutput("1 silence")
    #expect(try await kind(of: peer.get(timeout: 1)) == .timedOut)
    _ = try await peer.get().timeout(30).value
    _ = try await peer.get().timeout(30).value
    #expect(try await slow.toString().timeout(30).value == "ok")
    #expect(peer.seen == ["1 ok", "1 silence", "1 silence", "2 ok", "2 release"])
    _ = try await peer.get().timeout(30).value
    #expect(peer.seen.last?.hasPrefix("1 ") == false)
  }

  @Test func aConnectionThatAnswersOthersOutlivesATimeout() async throws {
    let peer = try await Peer(["ok", "hold", "hold"])
    _ = try await peer.get().value
    let slow = peer.get()
    let late = peer.get(timeout: 1)
    try await peer.process.waitForOutput("1 hold\n1 hold")
    for _ in 0..<100_000 where late.result == nil { _ = try await peer.get().value }
    #expect(try await kind(of: late) == .timedOut)
    _ = try await peer.get().value
    #expect(peer.seen.allSatisfy { $0.hasPrefix("1 ") })
    slow.cancel()
  }

  @Test(
    arguments: [
      ("Using Stream ID: 17 (easy handle 0x1)", .opened(stream: 17)),
      ("[HTTP/2] [3] OPENED stream for a", .opened(stream: 3)),
      ("received GOAWAY, error=0, last_stream=399\n", .goAway(lastStream: 399)),
      ("HTTP/2 stream 3 refused by server", .refused),
      ("[HTTP/2] [3] [x: REFUSED_STREAM, ]", nil), ("h2h3 [x: received GOAWAY, error=0, last_stream=1]", nil),
      ("HTTP/2 stream 3 was not closed cleanly", nil), ("received GOAWAY, error=0", nil),
    ] as [(String, LogLine?)])
  func onlyLibcurlsOwnWordsCount(text: String, meaning: LogLine?) { #expect(LogLine(text.utf8) == meaning) }
}
