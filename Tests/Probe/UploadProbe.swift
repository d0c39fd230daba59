import Foundation
import Malibu

/// Begins a resumable upload, or goes on with the one that an earlier launch left. It then prints the upload's
/// URL, and waits to be measured and killed.
///
///     Probe upload plain|full-disk|background|offline|durable FOLDER URL FILE [CHUNK_SIZE]
enum UploadProbe {
  static func run(_ arguments: [String]) async throws {
    let preset: SessionConfiguration = arguments[0] == "background" ? .background : .default
    var settings = preset.probing(folder: arguments[1], baseUrl: arguments[2])
    settings.retryPolicy = RetryPolicy(count: 3, backoff: Backoff(initial: 0.01, maximum: 1))
    let api = Networking<Request>(sessionConfiguration: settings)
    let file = URL(fileURLWithPath: arguments[3])
    var request = Request.upload(resumable: file, to: "files")
    if let size = arguments.dropFirst(4).first.flatMap({ Int($0) }) {
      request = .upload(resumable: file, to: "files", chunkSize: size)
    }
    request.storePolicy = StorePolicy(rawValue: arguments[0]) ?? .unspecified
    // That leaves room for the line that is printed, and not for a resume record.
    if arguments[0] == "full-disk" { OutboxProbe.restrict(by: ["file-limit": 64]) }

    let response =
      if let transfer = try api.unfinishedTransfers().first {
        try await api.continueTransfer(transfer).value.response
      } else {
        try await api.request(request).validate().value
      }
    say("uploaded \(response.url)")
    try await Task.sleep(for: .seconds(600))
  }
}
