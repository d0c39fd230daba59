import Foundation
import Malibu

/// One line that is redrawn in a terminal, or a line for each step in a pipe.
struct ProgressBar {
  private let width: Int = 30
  private let redraws: Bool = isatty(STDOUT_FILENO) == 1

  func draw(_ progress: TransferProgress) {
    let fraction = progress.fraction ?? 0
    let filled = Int(fraction * Double(width))
    let bar = String(repeating: "#", count: filled) + String(repeating: ".", count: width - filled)
    let line = "   [\(bar)] \(Int(fraction * 100))%, \(progress.completed / 1000) kB"
    write(redraws ? "\r" + line : line + "\n")
  }

  func finish() { if redraws { write("\n") } }

  private func write(_ text: String) { FileHandle.standardOutput.write(Data(text.utf8)) }
}
