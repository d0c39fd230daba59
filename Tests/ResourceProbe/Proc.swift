import Foundation

/// What the kernel knows about this process.
enum Proc {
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
    // These files claim to be empty, and FileHandle believes them.
    guard let stream = fopen("/proc/self/\(file)", "r") else { return "" }
    defer { fclose(stream) }
    var bytes = [UInt8](repeating: 0, count: 8192)
    let count = fread(&bytes, 1, bytes.count, stream)
    return String(decoding: bytes[..<count], as: UTF8.self)
  }
}
