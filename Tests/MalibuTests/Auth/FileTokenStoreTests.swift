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

  @Test func versionTwoOpensAndIsWhatIsSaved() throws {
    var token = try #require(try FileTokenStore(file: fixture("token-v2.json")).load())
    #expect(token.accessToken == "a" && token.expiresAt == Date(timeIntervalSince1970: 1_773_044_130.25))
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let store = FileTokenStore(file: folder.file("token"))
    try store.save(token)
    let saved = try Parameter(json: Data(contentsOf: folder.file("token")))
    #expect(try saved == Parameter(json: Data(contentsOf: fixture("token-v2.json"))))
    token.expiresAt = Date(timeIntervalSinceReferenceDate: 794_736_930.1234567)
    try store.save(token)
    #expect(try store.load() == token)
    token.expiresAt = Date(timeIntervalSince1970: 1e15)
    try store.save(token)
    #expect(try store.load()?.expiresAt == Date(timeIntervalSince1970: 253_402_300_799))
  }

  @Test(arguments: [
    ("", "not valid JSON"), (#"{"version":1,"token":{"accessToken":"secret"#, "not valid JSON"),
    (#"{"version":3}"#, "format version 3"),
    (#"{"version":2,"token":{"accessToken":"secret","tokenType":"a","expiresAt":1773044130}}"#, "RFC 3339"),
    (#"{"version":1,"accessToken":"secret","tokenType":"Bearer"}"#, "the key token is missing"),
    (#"{"version":1,"token":{"refreshToken":"secret"}}"#, "the key token.accessToken is missing"),
    (#"{"version":1,"token":"secret"}"#, "at token:"),
  ])
  func anUnreadableFileIsAnErrorThatNamesTheCause(text: String, cause: String) throws {
    let folder = try TemporaryFolder()
    defer { folder.remove() }
    let store = FileTokenStore(file: try folder.write(text, to: "token"))
    let error = try #require(throws: NetworkError.self) { try store.load() }
    #expect(
      error.kind == .storage && error.reason.contains(cause) && !error.reason.contains("secret"), "\(error)")
  }

  @Test func aNullTokenIsNoToken() throws {
    let file = try TemporaryFolder().write(#"{"version":1,"token":null}"#, to: "token")
    #expect(try FileTokenStore(file: file).load() == nil)
  }
}
