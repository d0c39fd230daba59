import Foundation
import MalibuPromise
import Testing

/// Each result is bound with no annotation, so that its type shows which overload the compiler chose.
@Suite struct CallShapeTests {
  /// A promise erases the type of its value, which must not unwrap or flatten anything.
  @Test func valuesOfAnyLayoutComeBackAsTheyWent() async throws {
    func roundTrip<Value: Sendable>(_ value: Value) async throws -> Value {
      try await race([Promise(value: value).then { (value: Value) -> Value in value }]).value
    }
    #expect(try await roundTrip(Int?.none) == nil)
    #expect(try await roundTrip(Int??.some(nil)) == .some(nil))
    #expect(try await roundTrip(1 as any Sendable) as? Int == 1)
    #expect(try await roundTrip((any Sendable)?.none) == nil)
    #expect(try await roundTrip(Failure.first as any Error) as? Failure == .first)
    #expect(try await roundTrip(("a", "b", 1, 2.0)) == ("a", "b", 1, 2.0))
    #expect(try await roundTrip { @Sendable (number: Int) in number + 1 }(1) == 2)
  }

  @Test func initialisers() async throws {
    @Sendable func work() async throws -> Int { 7 }
    let inferred = Promise { try await work() }
    let synchronous = Promise { 7 }.done { _ in }
    let long = Promise {
      let number = try await work()
      return "\(number)"
    }
    let signal = Promise<Void>()
    signal.resolve()
    #expect(try await inferred.value == 7)
    #expect(try await synchronous.value == 7)
    #expect(try await blocking { "\(try Promise { 7 }.done { _ in }.wait())" } == "7")
    #expect(try await long.value == "7")
    #expect(try await Promise<Int> { try await work() }.value == 7)
    #expect(try await Promise(value: 7).value == 7)
    try await signal.value
  }

  @Test func thenTakesAValueOrAPromise() async throws {
    let one = Promise(value: 1)
    let queue = DispatchQueue(label: "shapes")
    let value = one.then { $0 + 1 }
    let promise = one.then { Promise(value: $0 + 1) }
    let longValue = one.then { number in
      guard number > 0 else { throw Failure.first }
      return number + 1
    }
    let longPromise = one.then { number in
      if number < 0 { return Promise<Int>(error: Failure.first) }
      return Promise(value: number + 1)
    }
    let task = one.then { number in Promise { number + 1 } }
    let queuedValue = one.then(on: queue) { $0 + 1 }
    let queuedPromise = one.then(on: .global()) { Promise(value: $0 + 1) }
    let all: [Promise<Int>] = [value, promise, longValue, longPromise, task, queuedValue, queuedPromise]
    #expect(try await when(all).value == Array(repeating: 2, count: 7))

    let nothing = one.then { _ in }
    let thrown: Promise<String> = one.then { _ in throw Failure.first }
    try await (nothing as Promise<Void>).value
    await #expect(throws: Failure.first) { try await thrown.value }
  }

  @Test func aLongChainIsOneExpression() async throws {
    @Sendable func step(_ number: Int) -> Promise<Int> { Promise(value: number + 1) }
    let text = step(0).then { step($0) }.then { step($0) }.then { step($0) }.then { step($0) }
      .then { step($0) }.then { step($0) }.then { step($0) }.then { step($0) }.then { step($0) }
      .then { $0 + 1 }.recover { _ in 0 }.then { String($0) }.done { _ in }.fail { _ in }.always { _ in }
    #expect(try await text.value == "11")
  }

  @Test func recoverTakesAValueOrAPromise() async throws {
    let failed = Promise<Int>(error: Failure.first)
    let value = failed.recover { error in 0 }
    let promise = failed.recover { _ in Promise(value: 0) }
    let long = failed.recover { error in
      guard error is Failure else { throw error }
      return 0
    }
    let rethrown = failed.recover { throw $0 }
    let void = Promise<Void>(error: Failure.first).recover { _ in Promise<Void>(error: Failure.second) }
    let ignored = Promise<Void>(error: Failure.first).recover { _ in }
    #expect(try await when([value, promise, long]).value == [0, 0, 0])
    await #expect(throws: Failure.first) { try await rethrown.value }
    await #expect(throws: Failure.second) { try await void.value }
    try await ignored.value
  }

  @MainActor
  @Test func mainTakesMainActorClosures() async throws {
    let model = ViewModel()
    try await model.load(from: Promise(value: [1, 2]))
    #expect(model.rows == [1, 2, 0, 1, 2])
    #expect(model.log == ["failed", "failed", "recovered", "recovered", "finished"])

    let source = Promise(value: [3])
    model.refresh(from: source)
    #expect(try await source.value == model.rows)
  }
}

@MainActor
private final class ViewModel {
  var rows: [Int] = []
  var log: [String] = []

  func refresh(from source: Promise<[Int]>) {
    source.done(on: .main) { self.rows = $0 }
  }

  func load(from source: Promise<[Int]>) async throws {
    let first = source.done(on: .main) { self.rows = $0 }
      .then(on: .main) { $0 + [self.log.count] }
      .then(on: .main) { Promise(value: $0 + self.rows) }
      .done(on: .main) { self.rows = $0 }
    let second = first.then(on: .main) { rows -> Int in
      guard self.rows.isEmpty else { throw Failure.first }
      return rows.count
    }
    _ =
      try await second
      .fail(on: .main) { _ in self.log.append("failed") }
      .fail(on: .main, policy: .allErrors) { _ in self.log.append("failed") }
      .recover(on: .main) { error in
        self.log.append("recovered")
        return Promise(error: error)
      }
      .recover(on: .main) { _ in
        self.log.append("recovered")
        return self.rows.count
      }
      .always(on: .main) { _ in self.log.append("finished") }
      .value
  }
}
