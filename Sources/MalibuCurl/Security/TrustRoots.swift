import CMalibuCurl
import Foundation
import MalibuCore

/// Where the certificates that a client trusts are kept. With neither place, libcurl's own choice stands.
struct TrustRoots {
  private let file: String?
  private let folder: String?

  /// libcurl adds its default folder to any file, and then does not cache the file, so no default is left.
  init(_ chosen: URL?) {
    if let path = chosen?.path {
      var status = stat()
      let isFolder = stat(path, &status) == 0 && status.st_mode & S_IFMT == S_IFDIR
      (file, folder) = isFolder ? (nil, path) : (path, nil)
    } else {
      folder = Environment.value(of: "SSL_CERT_DIR")
      file = Environment.value(of: "SSL_CERT_FILE") ?? (folder == nil ? Library.certificateBundle : nil)
    }
  }

  func apply(to easy: Easy, file fileOption: CURLoption, folder folderOption: CURLoption) throws {
    guard file != nil || folder != nil else { return }
    for (option, path) in [(fileOption, file), (folderOption, folder)] {
      if let path {
        try easy.set(option, path)
      } else {
        let code = malibu_set_pointer(easy.handle, option, nil)
        if code != CURLE_NOT_BUILT_IN { try easy.check(code, option) }
      }
    }
  }
}
