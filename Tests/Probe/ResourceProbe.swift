import Foundation
import Malibu

/// Measures threads and descriptors through Linux's /proc, which needs a process with no other tests in it.
///
///     Probe resources leaks|idle|inheritance|exhaustion|exit epoll|portable URL [TRUSTED_CERTIFICATES]
///     Probe resources no-descriptors|no-threads|lookups|stopped epoll|portable URL
///     Probe resources blocked default|both URL
///     Probe resources fetch environment|direct|PROXY URL [TRUSTED_CERTIFICATES]
struct ResourceProbe {
  let arguments: [String]

  func run() async throws {
    switch arguments[0] {
    case "leaks": try await countLeaks()
    case "idle": try await watchIdleThread()
    case "inheritance": try await countInheritableSockets()
    case "exhaustion": try await exhaustDescriptors()
    case "no-descriptors", "no-threads": try await startWithNothingLeft()
    case "lookups": try await lookUpBesideHangingNames()
    case "stopped": try await waitWhileStopped()
    case "blocked": waitOnEveryDispatchThread()
    case "fetch": try await fetch()
    default:
      try await call(makeClient())
      print("done")
    }
  }

  private func countLeaks() async throws {
    // The first call and the first sleep make descriptors that the runtime keeps.
    try await call(makeClient())
    try await Task.sleep(for: .milliseconds(10))
    try await waitUntil { Proc.eventThreads.isEmpty }
    let before = Proc.descriptors.count
    for _ in 0..<200 { try await call(makeClient()) }
    try await waitUntil { Proc.eventThreads.isEmpty && Proc.descriptors.count <= before }
    print("threads \(Proc.eventThreads.count), descriptors \(max(0, Proc.descriptors.count - before))")
  }

  private func watchIdleThread() async throws {
    let client = makeClient()
    try await call(client)
    let waiting = (0..<20).map { _ in client.request(.get("stall")) }
    // A thread that polls or spins never has a whole second without a switch or a tick.
    var isQuiet = false
    for _ in 0..<20 where !isQuiet {
      let before = Proc.eventThreads.map(Proc.activity)
      try await Task.sleep(for: .seconds(1))
      isQuiet = before.count == 1 && before == Proc.eventThreads.map(Proc.activity)
    }
    print("quiet \(isQuiet), waiting \(waiting.count { $0.result == nil })")
  }

  private func countInheritableSockets() async throws {
    let before = Set(Proc.descriptors.filter(Proc.isTCPSocket))
    let client = makeClient()
    try await call(client)
    withExtendedLifetime(client) {
      let sockets = Set(Proc.descriptors.filter(Proc.isTCPSocket)).subtracting(before)
      print("sockets \(sockets.count), inherited \(sockets.count { fcntl($0, F_GETFD) & FD_CLOEXEC == 0 })")
    }
  }

  private func exhaustDescriptors() async throws {
    let warm = makeClient()
    try await call(warm)
    var limit = rlimit(rlim_cur: 64, rlim_max: 64)
    setrlimit(.init(RLIMIT_NOFILE.rawValue), &limit)
    var spareDescriptors = Array(sequence(first: dup(0)) { _ in dup(0) }.prefix { $0 >= 0 })
    let elsewhere = Request.get(arguments[2].replacingOccurrences(of: "127.0.0.1", with: "localhost"))
    let attempts = [
      makeClient().request(.get("1k.json")).toData(), warm.request(elsewhere).toData(),
      warm.request(.upload(file: URL(fileURLWithPath: CommandLine.arguments[0]), to: "a")).toData(),
      warm.download(.get("1k.json")).then { $0.response.data },
    ]
    for case .failure(let error as NetworkError) in try await when(settled: attempts).value {
      print(error.kind, error.reason)
    }
    while let descriptor = spareDescriptors.popLast() { close(descriptor) }
    // There are more requests than descriptors, so most have to wait.
    let eager = makeClient { $0.maxConnectionsPerHost = 1000 }
    _ = try await when((0..<100).map { _ in eager.request(.get("1k.json")) }).value
    print("recovered")
  }

  private func startWithNothingLeft() async throws {
    // An async `main` has Dispatch set itself up in the background, which must be over before the limit falls.
    try await Task.sleep(for: .milliseconds(10))
    let resource = (arguments[0] == "no-threads" ? __RLIMIT_NPROC : RLIMIT_NOFILE).rawValue
    // The limit on threads does not bind root.
    if getuid() == 0 { _ = setuid(65534) }
    var limit = rlimit()
    getrlimit(.init(resource), &limit)
    var none = rlimit(rlim_cur: 0, rlim_max: limit.rlim_max)
    setrlimit(.init(resource), &none)
    let client = makeClient()
    do {
      _ = try await client.request(.get("1k.json")).validate().toData().value
    } catch let error as NetworkError {
      say("\(error.kind): \(error.reason)")
    }
    setrlimit(.init(resource), &limit)
    try await call(client)
    say("recovered")
  }

  /// It needs the resolver in Tests/Peers.
  private func lookUpBesideHangingNames() async throws {
    let client = makeClient { $0.proxy = .direct }
    let hanging = (0..<40).map { client.request(.get("http://\($0).hang.test/")) }
    let healthy = arguments[2].replacingOccurrences(of: "127.0.0.1", with: "healthy.test")
    let status = try await client.request(.get(healthy)).timeout(30).value.statusCode
    say("\(status), waiting \(hanging.count { $0.result == nil })")
    let flaky = Request.get(arguments[2].replacingOccurrences(of: "127.0.0.1", with: "flaky.test"))
    for _ in 0..<2 { say("\((try? await client.request(flaky).value.statusCode) ?? 0)") }
  }

  /// The calls are made only once Dispatch has no thread left for another serial queue.
  private func waitOnEveryDispatchThread() {
    let classes: [DispatchQoS] = arguments[1] == "both" ? [.default, .userInteractive] : [.default]
    let clients = [makeClient(), makeClient(mode: .limited(3))]
    let stalling = makeClient { $0.deadline = 0.2 }
    _ = try? clients[0].request(.get("warm")).wait()
    let gate = Promise<Void>()
    let entered = DispatchSemaphore(value: 0)
    let group = DispatchGroup()
    let outcomes = Locked<[String: Int]>([:])
    for qos in classes {
      for number in 0..<260 {
        DispatchQueue(label: "\(number)", qos: qos).async(group: group) {
          entered.signal()
          try? gate.wait()
          var outcome = "answered"
          do {
            _ = try clients[number % 2].request(.get("\(number)")).wait()
            if number < 10 { _ = try stalling.request(.get("stall")).wait() }
          } catch {
            outcome = (error as? NetworkError)?.kind == .timedOut ? "timed out" : "\(error)"
          }
          outcomes.withLock { $0[outcome, default: 0] += 1 }
          // Giving the thread back would let Dispatch go on.
          while outcomes.value.values.reduce(0, +) < 254 * classes.count { usleep(20_000) }
        }
      }
    }
    while entered.wait(timeout: .now() + 0.3) == .success {}
    gate.resolve()
    _ = group.wait(timeout: .now() + 60)
    say(outcomes.value.map { "\($0.key) \($0.value / classes.count)" }.sorted().joined(separator: ", "))
  }

  private func waitWhileStopped() async throws {
    let client = makeClient {
      $0.timeout = 2
      $0.maxConnectionsPerHost = 300
    }
    let results = try await when(settled: (0..<300).map { client.request(.get("\($0)")) }).value
    say("answered \(results.count { (try? $0.get()) != nil })")
  }

  private func fetch() async throws {
    let client = makeClient { settings in
      settings.addressPolicy = Environment.value(of: "PROBE_POLICY").map { _ in AddressPolicy { _ in true } }
      settings.connectTimeout = Environment.value(of: "PROBE_CONNECT_TIMEOUT").flatMap(Double.init)
      if arguments[1] != "environment" {
        settings.proxy = arguments[1] == "direct" ? .direct : .server(arguments[1])
      }
    }
    do {
      let response = try await client.request(.get("1k.json")).value
      print(response.statusCode, response.headers["Via"] == nil ? "direct" : "proxied")
    } catch let error as NetworkError {
      print("\(error.kind): \(error.reason)")
    }
  }

  private func makeClient(
    mode: NetworkingMode = .async, configure: (inout SessionConfiguration) -> Void = { _ in }
  ) -> Networking<Request> {
    var settings = SessionConfiguration.ephemeral
    settings.usesPortableLoop = arguments[1] == "portable"
    settings.baseUrl = arguments[2]
    settings.tls.trustedCertificates = arguments.dropFirst(3).first.map { URL(fileURLWithPath: $0) }
    settings.offline.store = MemoryRequestStore()
    settings.maxConnectionsPerHost = 2
    configure(&settings)
    return Networking(mode: mode, sessionConfiguration: settings)
  }

  private func call(_ client: Networking<Request>) async throws {
    _ = try await client.request(.get("1k.json")).validate().value
  }

  /// Polls, because nothing signals that a thread has ended.
  private func waitUntil(_ isDone: () -> Bool) async throws {
    for _ in 0..<3000 where !isDone() { try await Task.sleep(for: .milliseconds(10)) }
  }
}

/// What the kernel knows about this process.
private enum Proc {
  static var descriptors: [Int32] { list("fd").compactMap { Int32($0) } }
  static var eventThreads: [String] { list("task").filter { read("task/\($0)/comm") == "malibu.curl\n" } }

  /// A thread's counts of context switches and of clock ticks.
  static func activity(of thread: String) -> [Substring] {
    read("task/\(thread)/status").split(separator: "\n").filter { $0.contains("ctxt_switches") }
      + read("task/\(thread)/stat").split(separator: " ").dropFirst(13).prefix(2)
  }

  static func isTCPSocket(_ descriptor: Int32) -> Bool {
    var value: Int32 = 0
    var size = socklen_t(MemoryLayout<Int32>.size)
    return getsockopt(descriptor, Int32(IPPROTO_TCP), TCP_NODELAY, &value, &size) == 0
  }

  private static func list(_ folder: String) -> [String] {
    (try? FileManager.default.contentsOfDirectory(atPath: "/proc/self/\(folder)")) ?? []
  }

  private static func read(_ file: String) -> String {
    // Files in /proc report a size of 0, so FileHandle would read nothing from them.
    guard let stream = fopen("/proc/self/\(file)", "r") else { return "" }
    defer { fclose(stream) }
    var bytes = [UInt8](repeating: 0, count: 8192)
    let count = fread(&bytes, 1, bytes.count, stream)
    return String(decoding: bytes[..<count], as: UTF8.self)
  }
}
