import Foundation
import Malibu
import ParserChecks

/// Runs one parser's check under libFuzzer, which `make fuzz` links in.
///
///     Fuzz                          lists the checks
///     Fuzz CHECK FOLDER [FLAG…]     fuzzes one, with its corpus in FOLDER
///     Fuzz CHECK FILE               runs one finding again
@main
enum Fuzz {
  private typealias Input = @convention(c) (UnsafePointer<UInt8>?, Int) -> Int32
  private typealias Driver =
    @convention(c) (UnsafeMutablePointer<Int32>, UnsafeMutableRawPointer, Input) -> Int32

  static let check = ParserCheck.all.first {
    $0.description == CommandLine.arguments.dropFirst().first
  }

  static func main() throws {
    guard let check, CommandLine.arguments.count > 2 else {
      return print(ParserCheck.all.map(\.description).joined(separator: " "))
    }
    // It is looked up so that an ordinary build of the package links without it.
    guard let driver = dlsym(dlopen(nil, RTLD_LAZY), "LLVMFuzzerRunDriver") else {
      print("This build has no libFuzzer. Use make fuzz.")
      exit(2)
    }
    let corpus = URL(fileURLWithPath: CommandLine.arguments[2])
    if corpus.hasDirectoryPath {
      for (index, sample) in check.samples.enumerated() {
        try sample.write(to: corpus.appendingPathComponent("\(index)"))
      }
    }
    var count = CommandLine.argc - 1
    var arguments = CommandLine.unsafeArgv + 1
    exit(unsafeBitCast(driver, to: Driver.self)(&count, &arguments, testOneInput))
  }
}

@_cdecl("LLVMFuzzerTestOneInput")
func testOneInput(_ bytes: UnsafePointer<UInt8>?, _ size: Int) -> Int32 {
  let data = Data(UnsafeBufferPointer(start: bytes, count: size))
  do {
    _ = try Promise { try await Fuzz.check?.run(data) }.wait()
  } catch {
    // A crash is how libFuzzer learns to save the input.
    fatalError("\(error)")
  }
  return 0
}
