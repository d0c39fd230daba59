import Foundation
import Malibu
import Testing

@Suite struct RequestEqualityTests {
  private struct Plain: Encodable {
    var scores: [String: Double]
  }

  private struct Unwritable: Encodable {
    func encode(to encoder: any Encoder) throws { throw CancellationError() }
  }

  private struct Limit: Validating, Equatable {
    let size: Int
    func validate(_ response: Response) {}
  }

  private struct Lenient: Validating {
    func validate(_ response: Response) {}
  }

  private enum Tenant: RequestContextKey { typealias Value = String }
  private enum Region: RequestContextKey { typealias Value = String }
  private enum Callback: RequestContextKey { typealias Value = @Sendable () -> Void }

  private static func form(_ value: String) -> MultipartForm {
    var form = MultipartForm()
    form.append(value, name: "a")
    return form
  }

  /// Requests that all differ. Each call builds them anew, so that nothing is equal merely by being shared.
  private func variants() -> [Request] {
    let file = URL(fileURLWithPath: "/absent/a")
    let other = URL(fileURLWithPath: "/absent/b")
    let scores = Dictionary(uniqueKeysWithValues: (0..<20).map { ("\($0)", Double($0)) })
    let bodies: [Request.Body?] = [
      .data(Data()), .data(Data([1])), .file(file), .file(other), .file(file, range: 0..<1),
      .file(file, range: 0..<2), .multipart(Self.form("a")), .multipart(Self.form("b")), .encodable(1),
      .encodable(2), .encodable(1.0), .encodable(Plain(scores: scores)), .encodable(Plain(scores: [:])),
      .encodable(Plain(scores: ["a": .nan])), .encodable(Plain(scores: ["a": .infinity])),
      .encodable(Unwritable()), Request.upload(resumable: file, to: "a").body,
      Request.upload(resumable: file, to: "a", chunkSize: 1).body,
    ]
    let values: [Any] = [
      1, 1.5, true, "1", [1, 2], [2, 1], ["b": 1], Data([1]), NSNull(), Double.nan, Date.distantPast,
      Int?.none as Any,
    ]
    let changes: [(inout Request) -> Void] = [
      { _ in }, { $0.method = .put }, { $0.resource = "b" }, { $0.contentType = .query },
      { $0.headers = ["A": "b"] }, { $0.query = ["a": 1] }, { $0.queryModel = ["a": 1] },
      { $0.queryModel = ["a": 2] }, { $0.encoder = JSONEncoder() }, { $0.encoder = PropertyListEncoder() },
      { $0.timeout = 1 }, { $0.deadline = 1 }, { $0.decompresses = false }, { $0.followsRedirects = false },
      { $0.compressesBody = true }, { $0.compressesBody = false },
      { $0.storePolicy = .offline }, { $0.cachePolicy = .cacheOnly }, { $0.cacheKey = "a" },
      { $0.cacheGroup = "a" }, { $0.cacheExpiration = .never }, { $0.retryPolicy = RetryPolicy(count: 1) },
      { $0.validators = [Limit(size: 1)] }, { $0.validators = [Limit(size: 2)] },
      { $0.validators = [Lenient()] }, { $0.context[Tenant.self] = "a" }, { $0.context[Tenant.self] = "b" },
      { $0.context[Region.self] = "a" }, { $0.context[Callback.self] = {} }, { $0.label = "a" },
      { $0.delivery.lane = "a" },
    ]
    return changes.map(changed) + bodies.map { body in changed { $0.body = body } }
      + values.map { Request.post("a", parameters: ["a": $0]) }
  }

  private func changed(by change: (inout Request) -> Void) -> Request {
    var request = Request.post("a")
    change(&request)
    return request
  }

  @Test func everyValueCounts() {
    let others = variants()
    for (index, request) in variants().enumerated() {
      #expect(others.indices.filter { others[$0] == request } == [index])
    }
  }

  @Test func closuresAndDefaultsWrittenOutDoNotCount() {
    #expect(changed { $0.preconditions = [{ _ in }] } == .post("a"))
    #expect(changed { $0.delivery = Request.Delivery() } == .post("a"))
  }

  @Test func aStreamEqualsOnlyItsCopies() {
    let chunks = AsyncStream<Data> { $0.finish() }
    let request = Request.upload(stream: chunks, to: "a")
    #expect(request == request.adding())
    #expect(request != .upload(stream: chunks, to: "a"))
  }

  /// `==` is written by hand, so a new stored property has to be added to it and to `variants`.
  @Test func noPropertyIsForgotten() {
    // One is left out: the default content type equals the same one written out.
    #expect(storedPropertyCount(of: Request.self) == 29)
  }
}

/// What `Mirror` would count if the type had no mirror of its own.
@_silgen_name("swift_reflectionMirror_recursiveCount")
private func storedPropertyCount(of type: Any.Type) -> Int
