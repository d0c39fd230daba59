import Malibu
import Testing

extension Promise {
  /// A combinator as a user would write it: the first value, or the last error if all of the promises fail.
  fileprivate static func firstSuccess(of promises: [Promise]) -> Promise {
    let first = Promise()
    // Cancelling a branch stops its source only if nobody else wants that.
    let branches = promises.map { $0.map { $0 } }
    first.onCancel { for branch in branches { branch.cancel() } }
    for branch in branches {
      branch.always { outcome in
        switch outcome {
        case .success(let value): first.resolve(value)
        case .failure(let error): if branches.allSatisfy(\.hasFailed) { first.reject(error) }
        }
      }
    }
    return first
  }

  fileprivate var hasFailed: Bool { if case .failure = result { true } else { false } }
}

/// What a package that builds on Malibu can write. The API list keeps these names public.
@Suite(.timeLimit(.minutes(3))) struct ExtensionTests {
  struct Broken: Error {}

  struct PageOrMissing: Validating {
    func validate(_ response: Response) throws {
      try StatusCodeValidator(statusCodes: [200, 404]).validate(response)
      if response.isSuccess { try ContentTypeValidator(contentTypes: ["text/html"]).validate(response) }
    }
  }

  @Test func aCombinatorSettles() async throws {
    let slow = Promise<Int>()
    let first = Promise.firstSuccess(of: [Promise(error: Broken()), slow])
    #expect(first.result == nil)
    slow.resolve(7)
    #expect(try await first.value == 7)
    #expect(try first.result?.get() == 7)
    await #expect(throws: Broken.self) {
      try await Promise<Int>.firstSuccess(of: [Promise(error: Broken()), Promise(error: Broken())]).value
    }
  }

  @Test func aCombinatorPassesCancellationToWorkThatNobodyElseWants() {
    let own = Promise<Int>()
    let shared = Promise<Int>()
    shared.done { _ in }
    Promise.firstSuccess(of: [own, shared]).cancel()
    #expect(own.hasFailed && shared.result == nil)
  }

  @Test(arguments: [
    (200, "text/html", true), (404, "image/png", true), (200, "image/png", false), (500, "text/html", false),
  ])
  func aValidatorReusesTheStockOnes(status: Int, type: String, isAccepted: Bool) throws {
    let response = Response(
      request: try PreparedRequest(url: "http://127.0.0.1/"), statusCode: status,
      headers: ["Content-Type": type],
      data: .init([1]))
    #expect(((try? response.validate(using: PageOrMissing())) != nil) == isAccepted)
    #expect(((try? DefaultValidator().validate(response)) != nil) == (status == 200))
  }
}
