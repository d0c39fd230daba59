import Testing

@testable import Malibu

@Suite struct CacheIndexTests {
  private func time(_ seconds: Double) -> Instant { Instant(seconds: seconds) }

  private func scanned(_ resources: String...) -> CacheIndex {
    var index = CacheIndex()
    index.replace(with: Set(resources.map(\.hashValue)), version: 1, scanned: time(100)...time(100))
    return index
  }

  @Test func itVouchesOnlyForWhatIsNeitherInTheFileNorStoredSince() {
    #expect(!CacheIndex().lacks("a", at: time(100)))
    var index = scanned("a")
    index.insert("b")
    #expect(["a", "b", "c"].map { index.lacks($0, at: time(100.01)) } == [false, false, true])
  }

  @Test func itIsTrustedOnlyWhileTheFileIsKnownToBeUnchanged() {
    var index = scanned("a")
    #expect(!index.lacks("c", at: time(101)))
    let changed = index.confirm(2, at: time(101))
    let unchanged = index.confirm(1, at: time(102))
    #expect(!changed && unchanged && index.lacks("c", at: time(102.01)))
  }

  @Test func onlyABusyClientChecksTheFileAndOnceAtATime() {
    var index = CacheIndex()
    let checks = [1, 2, 2.001, 2.002].map { index.beginCheck(at: time($0)) }
    #expect(checks == [false, false, true, false])
  }

  @Test func itStartsOverRatherThanGrowWithoutEnd() {
    var index = scanned("a")
    for number in 0..<5000 { index.insert(String(number)) }
    let isConfirmed = index.confirm(1, at: time(100))
    #expect(!isConfirmed && !index.lacks("c", at: time(100)))
  }
}
