import Foundation

/// Starts shell scripts that can tell when this process ends, however it ends.
///
/// A script's descriptor 3 is one end of a socket pair. This process holds the other and never writes to it, so
/// `read _ <&3` returns only when the system closes it, which it does even after SIGKILL.
///
/// Foundation's `Process` is no use here: it cannot pass on a descriptor, and it hands down the signal mask of
/// the calling thread, which on a Dispatch thread blocks nearly everything.
enum Lifeline {
  private static let farEnd: Result<Int32, SetUpError> = {
    #if canImport(Darwin)
      let type = SOCK_STREAM
    #else
      let type = Int32(SOCK_STREAM.rawValue | SOCK_CLOEXEC.rawValue)
    #endif
    var ends: [Int32] = [-1, -1]
    guard socketpair(AF_UNIX, type, 0, &ends) == 0 else { return .failure(SetUpError("socketpair failed.")) }
    return .success(ends[1])
  }()

  /// Starts `script` as the leader of a new process group, with no input, and returns its id.
  static func spawn(
    _ script: String, arguments: [String], environment: [String: String] = [:],
    output: String = "/dev/null", errors: String = "/dev/null"
  ) throws -> pid_t {
    #if canImport(Darwin)
      var actions: posix_spawn_file_actions_t?
      var attributes: posix_spawnattr_t?
    #else
      var actions = posix_spawn_file_actions_t()
      var attributes = posix_spawnattr_t()
    #endif
    let lifeline = try farEnd.get()
    posix_spawn_file_actions_init(&actions)
    posix_spawnattr_init(&attributes)
    let variables = ProcessInfo.processInfo.environment.merging(environment) { $1 }
    let argv = cStrings(["sh", "-c", script, "sh"] + arguments)
    let envp = cStrings(variables.map { "\($0)=\($1)" })
    defer {
      posix_spawn_file_actions_destroy(&actions)
      posix_spawnattr_destroy(&attributes)
      for string in argv + envp { free(string) }
    }

    posix_spawn_file_actions_adddup2(&actions, lifeline, 3)
    posix_spawn_file_actions_addopen(&actions, 0, "/dev/null", O_RDONLY, 0)
    posix_spawn_file_actions_addopen(&actions, 1, output, O_WRONLY | O_CREAT, 0o600)
    posix_spawn_file_actions_addopen(&actions, 2, errors, O_WRONLY | O_CREAT, 0o600)
    // A server that inherited another test's socket would hold that connection open.
    for descriptor in try inheritableDescriptors() where descriptor > 3 {
      posix_spawn_file_actions_addclose(&actions, descriptor)
    }
    var noSignals = sigset_t()
    sigemptyset(&noSignals)
    posix_spawnattr_setsigmask(&attributes, &noSignals)
    posix_spawnattr_setflags(&attributes, Int16(POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK))

    var id: pid_t = 0
    let code = posix_spawn(&id, "/bin/sh", &actions, &attributes, argv, envp)
    guard code == 0 else { throw SetUpError("posix_spawn failed: \(String(cString: strerror(code)))") }
    return id
  }

  private static func inheritableDescriptors() throws -> [Int32] {
    try FileManager.default.contentsOfDirectory(atPath: "/dev/fd").compactMap { Int32($0) }
      .filter { fcntl($0, F_GETFD) & FD_CLOEXEC == 0 }
  }

  private static func cStrings(_ strings: [String]) -> [UnsafeMutablePointer<CChar>?] {
    strings.map { strdup($0) } + [nil]
  }
}
