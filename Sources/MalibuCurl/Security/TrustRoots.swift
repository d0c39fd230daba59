import CMalibuCurl
import Foundation
import MalibuCore

/// Where the certificates that a client trusts are kept. With neither place, libcurl's own choice stands.
struct TrustRoots {
  private let file: String?
  private let folder: String?
  /// `file`, unless that is the system's own.
  private let chosenFile: CertificateFile?

  /// libcurl adds its default folder to any file, and then does not cache the file, so no default is left.
  init(_ chosen: URL?) {
    if let path = chosen?.path {
      var status = stat()
      let isFolder = stat(path, &status) == 0 && status.st_mode & S_IFMT == S_IFDIR
      file = isFolder ? nil : path
      folder = isFolder ? path : nil
    } else {
      folder = Environment.value(of: "SSL_CERT_DIR")
      file = Environment.value(of: "SSL_CERT_FILE") ?? (folder == nil ? Library.certificateBundle : nil)
    }
    chosenFile = file == Library.certificateBundle ? nil : file.map(CertificateFile.init)
  }

  /// Why libcurl could not load the roots.
  var flaw: String? {
    guard let chosenFile else { return nil }
    let flaw = chosenFile.flaw(asSourceOf: "CERTIFICATE") ?? "\(chosenFile.path) is damaged, or is not X.509"
    return "the trusted certificates cannot be loaded: \(flaw)"
  }

  func apply(
    to easy: Easy, file fileOption: CURLoption, folder folderOption: CURLoption, blob blobOption: CURLoption
  ) throws {
    guard file != nil || folder != nil else { return }
    let converted = chosenFile?.convertedCertificates
    if let converted {
      do {
        try easy.set(blobOption, blob: converted)
      } catch {
        throw NetworkError(
          kind: .tls,
          reason:
            "this libcurl, built with \(Library.tlsBackend), reads trusted certificates only as plain PEM",
          underlyingError: error)
      }
    }
    for (option, path) in [(fileOption, converted == nil ? file : nil), (folderOption, folder)] {
      if let path {
        try easy.set(option, path)
      } else {
        let code = malibu_set_pointer(easy.handle, option, nil)
        if code != CURLE_NOT_BUILT_IN { try easy.check(code, option) }
      }
    }
  }
}
