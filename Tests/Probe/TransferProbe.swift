import Foundation
import Malibu

/// A process for the background tests to kill. It prints `moving` once a download has bytes on disk.
///
///     Probe transfer download FOLDER URL [DESTINATION]
///     Probe transfer upload FOLDER URL FILE
enum TransferProbe {
  static func run(_ arguments: [String]) async throws {
    let settings = SessionConfiguration.background.probing(folder: arguments[1], baseUrl: arguments[2])
    let api = Networking<Request>(sessionConfiguration: settings)
    let file = arguments.dropFirst(3).first.map { URL(fileURLWithPath: $0) }

    if arguments[0] == "upload", let file {
      var form = MultipartForm()
      form.append("Dune", name: "title")
      form.append(file: file, name: "text")
      _ = try await api.request(.upload(multipart: form, to: "texts", headers: ["X-Shelf": "3"])).value
    } else {
      _ = try await api.download(.get("dump", parameters: ["year": 1965]), to: file)
        .onProgress { if $0.completed > 0 { say("moving") } }
        .value
    }
  }
}
