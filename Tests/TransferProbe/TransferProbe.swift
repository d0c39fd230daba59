import Foundation
import Malibu

/// A process for the background tests to kill. It prints `moving` once a download has bytes on disk.
///
///     TransferProbe download FOLDER URL [DESTINATION]
///     TransferProbe upload FOLDER URL FILE
@main
struct TransferProbe {
  static func main() async throws {
    let arguments = Array(CommandLine.arguments.dropFirst())
    var settings = SessionConfiguration.background
    settings.name = "probe"
    settings.directory = URL(fileURLWithPath: arguments[1])
    settings.baseUrl = arguments[2]
    let api = Networking<Request>(sessionConfiguration: settings)
    let file = arguments.dropFirst(3).first.map { URL(fileURLWithPath: $0) }

    if arguments[0] == "upload", let file {
      var form = MultipartForm()
      form.append("Dune", name: "title")
      form.append(file: file, name: "text")
      _ = try await api.request(.upload(multipart: form, to: "texts", headers: ["X-Shelf": "3"])).value
    } else {
      _ = try await api.download(.get("dump", parameters: ["year": 1965]), to: file)
        .onProgress { if $0.completed > 0 { FileHandle.standardOutput.write(Data("moving\n".utf8)) } }
        .value
    }
  }
}
