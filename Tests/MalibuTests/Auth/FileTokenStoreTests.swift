import Foundation
import Malibu
import TestSupport
import Testing

@Suite struct FileTokenStoreTests {
  @Test func versionOneOpensAndIsSavedPrivately() throws {
    let token = try FileTokenStore(file: fixture("token-v1.json")).load()
    #expect(
      token
        == Token(accessToken: "a", refreshToken: "r", expiresAt: Date(timeIntervalSinceReferenceDate: 86400)))
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let file = folder.file("new/token")
    try FileTokenStore(file: file).save(token)
    #expect(try FileTokenStore(file: file).load() == token)
    #expect(try FileManager.default.attributesOfItem(atPath: file.path)[.posixPermissions] as? Int == 0o600)
  }

  @Test(arguments: ["", "{", #"{"version":2}"#]) func anUnreadableFileIsAnError(text: String) throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let store = FileTokenStore(file: try folder.write(text, to: "token"))
    #expect(#expect(throws: NetworkError.self) { try store.load() }?.kind == .storage)
  }
}
