import Foundation
import Malibu

/// A process for the durability tests to kill, starve of disk or run several of.
///
///     Probe outbox store|store-and-send|replay|download FOLDER URL [first=N] [count=N] [dies-after=MICROSECONDS]
///       [file-limit=BYTES] [unprivileged=1]
enum OutboxProbe {
  static func run(_ arguments: [String]) async throws {
    var options: [String: Int] = [:]
    for pair in arguments.dropFirst(3).map({ $0.split(separator: "=") }) {
      options[String(pair[0])] = Int(pair[1])
    }
    let settings = SessionConfiguration.default.probing(folder: arguments[1], baseUrl: arguments[2])
    let api = Networking<Request>(sessionConfiguration: settings)
    restrict(by: options)

    if arguments[0] == "replay" {
      let report = try await api.replay().value
      say("delivered \(report.delivered.count) damaged \(report.damaged.count) remaining \(report.remaining)")
    } else if arguments[0] == "download" {
      do {
        say("saved \(try await api.download(.get("dump"), to: settings.directory).value.body.path)")
      } catch let error as NetworkError {
        say("refused \(error.kind): \(error.reason)")
      }
    } else {
      api.offlineStore.isPaused = arguments[0] == "store"
      let first = options["first"] ?? 0
      for number in first..<first + (options["count"] ?? 1) {
        guard try await store(number, with: api, scratch: URL(fileURLWithPath: arguments[1])) else { break }
      }
    }
  }

  /// Every third request sends a file, which is deleted as soon as the request is made.
  private static func store(_ number: Int, with api: Networking<Request>, scratch: URL) async throws -> Bool {
    let body = Data(String(repeating: "\(number);", count: 300).utf8)
    let file = scratch.appendingPathComponent("original-\(number)")
    let sendsFile = number % 3 == 2
    if sendsFile { try body.write(to: file) }
    let promise = api.request(
      sendsFile
        ? .upload(file: file, to: "\(number)", storePolicy: .durable)
        : .upload(data: body, to: "\(number)", storePolicy: .durable))
    if sendsFile { try FileManager.default.removeItem(at: file) }
    // A refusal is known by now, so anything else means that the request is on disk.
    if case .failure(let error as NetworkError) = promise.result, !error.isStored {
      say("refused \(error.kind): \(error.reason)")
      return false
    }
    say("stored \(number)")
    return true
  }

  static func restrict(by options: [String: Int]) {
    if let bytes = options["file-limit"] {
      signal(SIGXFSZ, SIG_IGN)
      var limit = rlimit(rlim_cur: rlim_t(bytes), rlim_max: rlim_t(bytes))
      #if canImport(Glibc)
        setrlimit(__rlimit_resource_t(RLIMIT_FSIZE.rawValue), &limit)
      #else
        setrlimit(RLIMIT_FSIZE, &limit)
      #endif
    }
    // Permissions do not bind root.
    if options["unprivileged"] != nil, getuid() == 0 { _ = setuid(65534) }
    if let delay = options["dies-after"] {
      Thread.detachNewThread {
        usleep(useconds_t(delay))
        kill(getpid(), SIGKILL)
      }
    }
  }
}
