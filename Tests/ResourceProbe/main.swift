// Measures what only a quiet process can show, through Linux's /proc.
//
//     ResourceProbe leaks|idle|inheritance|exhaustion|exit epoll|portable URL [TRUSTED_CERTIFICATES]
//     ResourceProbe fetch environment|direct|PROXY URL [TRUSTED_CERTIFICATES]
import Foundation
import Malibu

let arguments = CommandLine.arguments

func makeClient(configure: (inout SessionConfiguration) -> Void = { _ in }) -> Networking<Request> {
  var settings = SessionConfiguration.ephemeral
  settings.usesPortableLoop = arguments[2] == "portable"
  settings.baseUrl = arguments[3]
  settings.tls.trustedCertificates = arguments.dropFirst(4).first.map { URL(fileURLWithPath: $0) }
  settings.offline.store = MemoryRequestStore()
  settings.maxConnectionsPerHost = 2
  configure(&settings)
  return Networking(sessionConfiguration: settings)
}

func call(_ client: Networking<Request>) async throws {
  _ = try await client.request(.get("1k.json")).validate().value
}

/// Threads end on their own time, and give no signal.
func waitUntil(_ isDone: () -> Bool) async throws {
  for _ in 0..<3000 where !isDone() { try await Task.sleep(for: .milliseconds(10)) }
}

switch arguments[1] {
case "leaks":
  // The first call and the first sleep make descriptors that the runtime keeps.
  try await call(makeClient())
  try await Task.sleep(for: .milliseconds(10))
  try await waitUntil { Proc.eventThreads.isEmpty }
  let before = Proc.descriptors.count
  for _ in 0..<200 { try await call(makeClient()) }
  try await waitUntil { Proc.eventThreads.isEmpty && Proc.descriptors.count <= before }
  print("threads \(Proc.eventThreads.count), descriptors \(max(0, Proc.descriptors.count - before))")
case "idle":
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
case "inheritance":
  let before = Set(Proc.descriptors.filter(Proc.isTCPSocket))
  let client = makeClient()
  try await call(client)
  withExtendedLifetime(client) {
    let sockets = Set(Proc.descriptors.filter(Proc.isTCPSocket)).subtracting(before)
    print("sockets \(sockets.count), inherited \(sockets.count { fcntl($0, F_GETFD) & FD_CLOEXEC == 0 })")
  }
case "exhaustion":
  let warm = makeClient()
  try await call(warm)
  var limit = rlimit(rlim_cur: 64, rlim_max: 64)
  setrlimit(.init(RLIMIT_NOFILE.rawValue), &limit)
  var hoard = Array(sequence(first: dup(0)) { _ in dup(0) }.prefix { $0 >= 0 })
  let elsewhere = Request.get(arguments[3].replacingOccurrences(of: "127.0.0.1", with: "localhost"))
  let attempts = [
    makeClient().request(.get("1k.json")).toData(), warm.request(elsewhere).toData(),
    warm.request(.upload(file: URL(fileURLWithPath: arguments[0]), to: "a")).toData(),
    warm.download(.get("1k.json")).then { $0.response.data },
  ]
  for case .failure(let error as NetworkError) in try await when(settled: attempts).value {
    print(error.kind, error.reason)
  }
  while let descriptor = hoard.popLast() { close(descriptor) }
  // There are more requests than descriptors, so most have to wait.
  let eager = makeClient { $0.maxConnectionsPerHost = 1000 }
  _ = try await when((0..<100).map { _ in eager.request(.get("1k.json")) }).value
  print("recovered")
case "fetch":
  let client = makeClient { settings in
    if arguments[2] != "environment" {
      settings.proxy = arguments[2] == "direct" ? .direct : .server(arguments[2])
    }
  }
  do {
    let response = try await client.request(.get("1k.json")).value
    print(response.statusCode, response.headers["Via"] == nil ? "direct" : "proxied")
  } catch let error as NetworkError {
    print("\(error.kind): \(error.reason)")
  }
default:
  try await call(makeClient())
  print("done")
}
