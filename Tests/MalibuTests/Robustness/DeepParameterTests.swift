import Foundation
import Malibu
import MalibuStorage
import MalibuTesting
import TestSupport
import Testing

@Suite(
  .disabled(
    if: Sanitizer.checksThreads,
    "freeing these values overflows Thread Sanitizer's own stack"))
struct DeepParameterTests {
  enum Nesting: CaseIterable {
    case array, dictionary, arrayOfDictionaries, optionalInArray, hashableKeys, twiceInArray, rawValue

    private struct Wrapper: RawRepresentable { let rawValue: Any }

    func value(depth: Int) -> Any {
      (0..<depth).reduce(1 as Any) { inner, _ in
        switch self {
        case .array: [inner]
        case .dictionary: ["a": inner]
        case .arrayOfDictionaries: [["a": inner]]
        case .optionalInArray: [Optional(inner), nil]
        case .hashableKeys: [AnyHashable("a"): inner]
        case .twiceInArray: [inner, inner]
        case .rawValue: Wrapper(rawValue: inner)
        }
      }
    }
  }

  private static let refusal: String =
    #"the parameter "deep" cannot be encoded: it is nested more than 128 deep"#
  private static let encoders: [any ParameterEncoding] = [
    JsonEncoder(), FormURLEncoder(), MultipartFormEncoder(),
  ]

  /// Runs `body` on a stack that has no room to free a value nested 50,000 deep.
  private func onSmallStack<Value: Sendable>(_ body: @escaping @Sendable () throws -> Value) async throws
    -> Value
  {
    // Address Sanitizer makes each frame several times as large.
    let margin = Sanitizer.checksAddresses ? 4 : 1
    return try await onThread(stackSize: margin << 20, body).value
  }

  @Test(arguments: Nesting.allCases) func aRequestIsRefusedWithTheKey(nesting: Nesting) async throws {
    let api = Networking<Request>(sessionConfiguration: .ephemeral, transport: TestTransport())
    let promise = try await onSmallStack {
      let request = Request.post("http://127.0.0.1/", parameters: ["deep": nesting.value(depth: 50_000)])
      #expect("\(request) \(request.parameters)".count < 10_000)
      return api.request(request.adding(parameters: request.parameters))
    }
    let error = try await failure(of: promise)
    #expect(error.kind == .invalidRequest && error.reason == Self.refusal)
  }

  @Test(arguments: Nesting.allCases) func everyEncoderRefuses(nesting: Nesting) async throws {
    try await onSmallStack {
      for encoder in Self.encoders {
        let error = #expect(throws: NetworkError.self) {
          try encoder.encode(parameters: ["deep": nesting.value(depth: 50_000)])
        }
        #expect(error?.reason == Self.refusal)
      }
    }
  }

  @Test func aSmallStackCanDropTheLastReference() async throws {
    try await onSmallStack {
      _ = Request.get("a", parameters: ["deep": Nesting.dictionary.value(depth: 50_000)])
    }
  }

  @Test func aDictionaryWithOtherKeysIsRefusedWithoutBeingRead() async throws {
    let error = #expect(throws: NetworkError.self) {
      try JsonEncoder().encode(parameters: ["deep": [1: Nesting.array.value(depth: 10_000)]])
    }
    #expect(error?.reason.contains("it is a Dictionary<Int, Any>") == true)
  }

  @Test(arguments: [Nesting.array, .dictionary]) func theLimitItselfFitsASmallStack(nesting: Nesting)
    async throws
  {
    try await onSmallStack {
      let request = Request.post("a", parameters: ["deep": nesting.value(depth: 127)])
      for encoder in Self.encoders { #expect(try encoder.encode(parameters: request.parameters) != nil) }
      let archive = try RequestArchive.content(of: request, date: Date()) { $0.path }
      let stored = try RequestArchive.contents(of: archive) { _ in nil }.request
      #expect(Set([stored.parameterTree, request.parameterTree]).count == 1)
      #expect(!"\(request)".isEmpty)
    }
  }
}
