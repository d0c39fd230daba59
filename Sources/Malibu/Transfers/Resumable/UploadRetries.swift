import Foundation

/// Decides whether an upload goes on after a failed request, and when. Only failures since the server's offset
/// last reached a new height count, so an upload ends if it gets nowhere, and not if it keeps moving.
struct UploadRetries {
  /// Going on after a failure is what a resumable upload is for, so it does that without a policy too.
  private static let standard = RetryPolicy(count: 3)

  private let given: RetryPolicy?
  private var highestOffset: Int64?
  private var creationMayHaveArrived: Bool = false
  private(set) var failures: Int = 0

  init(policy: RetryPolicy?) { given = policy }

  private var policy: RetryPolicy { given ?? Self.standard }

  var isSpent: Bool { failures > max(0, policy.count) }

  /// Whether the status is about the moment or the credentials, and not about the upload.
  static func isTemporary(_ status: Int, under policy: RetryPolicy = standard) -> Bool {
    [401, 409, 423].contains(status) || (500..<600).contains(status) || policy.statusCodes.contains(status)
  }

  mutating func beginUpload() {
    highestOffset = 0
    failures = 0
  }

  /// Gives whether this call has moved the offset. The first one that it learns is an earlier call's work.
  mutating func note(offset: Int64) -> Bool {
    let highest = highestOffset ?? offset
    highestOffset = max(highest, offset)
    if offset > highest { failures = 0 }
    return offset > highest
  }

  /// The wait before the next request, or `nil` if the caller is to have `result`.
  mutating func delay(after result: Result<Reply, any Error>, of exchange: Exchange) -> TimeInterval? {
    let request = exchange.request
    let result = result.mapError(exchange.call.failure(behind:))
    guard isWorthRepeating(request, of: exchange.call, after: result) else { return nil }
    failures += 1
    if request.method == .post, result.mayHaveArrived { creationMayHaveArrived = true }
    // Only a HEAD can tell whether the last chunk moved the offset before it failed.
    guard !isSpent || request.method == .patch else { return nil }
    return exchange.call.delay(after: try? result.get(), failures: isSpent ? 0 : failures, under: policy)
  }

  private func isWorthRepeating(
    _ request: PreparedRequest, of call: Call, after result: Result<Reply, any Error>
  ) -> Bool {
    let isCreation = request.method == .post
    if isCreation, given == nil { return false }
    switch result {
    case .success(let reply):
      guard isCreation else { return Self.isTemporary(reply.statusCode, under: policy) }
      return policy.statusCodes.contains(reply.statusCode)
        || (creationMayHaveArrived && reply.maySayKeyIsInUse(of: request))
    case .failure(let thrown):
      guard let error = thrown.asNetworkError, !call.lacksToken else { return false }
      guard isCreation else {
        return error.isNetworkFailure || (error.kind == .invalidResponse && request.method == .patch)
      }
      // The server may have created an upload whose address was lost.
      let mayRepeat =
        !error.wasSent || request.headers["Idempotency-Key"] != nil || policy.retriesNonIdempotent
      return error.isNetworkFailure && mayRepeat
    }
  }
}
