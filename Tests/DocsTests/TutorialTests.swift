import Foundation
import MalibuTesting
import TestSupport
import Testing

/// The tutorial's files are targets of this package, and its test is one of this package's tests.
@Suite(.timeLimit(.minutes(3))) struct TutorialTests {
  let page: Page

  init() throws { page = try Page(path: "docs/tutorial.md") }

  @Test func itShowsTheFilesThatAreBuilt() throws {
    let files = page.samples.compactMap { $0.code.wholeMatch(of: /(?s)\/\/ ((?:Sources|Tests)\/\S+)\n(.*)/) }
    #expect(files.count == 5 && page.samples.count == files.count + 1)
    for file in files {
      let path = String(file.1).replacing("Sources/", with: "Sources/Examples/")
      #expect(try Page(path: path).text == file.2 + "\n", "\(path)")
    }
  }

  @Test func theProgramPrintsWhatItShows() async throws {
    let sessions = page.text.matches(of: /(?s)```console\n(.*?)```/).map(\.1)
    try #require(sessions.count == 3)
    let folder = try TemporaryFolder()
    let port = try LoopbackServer.ReservedPort()
    let environment = [
      "PORT": "\(port.port)", "XDG_DATA_HOME": folder.url.path, "XDG_CACHE_HOME": folder.url.path,
    ]

    func follow(_ session: Substring) async throws {
      for step in session.split(separator: "$ swift run Notes") {
        let arguments = step.prefix { $0 != "\n" }
        let output = try await ChildProcess.output(
          of: Executable.built("Notes"), arguments.split(separator: " ").map(String.init),
          environment: environment)
        #expect(output == step.dropFirst(arguments.count + 1))
      }
    }

    try await follow(sessions[0])
    let server = try ChildProcess(Executable.built("NotesServer"), environment: environment)
    try await server.waitUntilListening(on: [port])
    try await follow(sessions[1])
    server.kill()
    try await server.waitForExit()
    try await follow(sessions[2])
    withExtendedLifetime(port) {}
  }
}
