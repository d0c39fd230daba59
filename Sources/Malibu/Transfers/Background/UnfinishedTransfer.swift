import Foundation

/// A download or file upload that a `.background` client began, and that nobody is running now.
public struct UnfinishedTransfer: Sendable, Identifiable {
  /// The same in every launch.
  public let id: UUID

  /// The request as it was made, without its preconditions and validators.
  public let request: Request

  /// The file or folder that a download goes to, or `nil` for an upload.
  public let destination: URL?

  /// When the request was made.
  public let date: Date
}

extension Call {
  /// Whether it is a download or an upload of files that a `.background` client can make again. A mocked
  /// request must not reach a real server later, and a streamed body cannot be read twice.
  var isRecordableTransfer: Bool {
    guard mock == nil, isDownload || bufferLimit != nil else { return false }
    return switch request.body?.content {
    case .stream: false
    case .file, .fileRange: true
    case .resumable: request.method != .delete
    case .multipart(let form):
      isDownload || form.parts.contains { if case .file = $0.content { true } else { false } }
    default: isDownload
    }
  }
}

extension Dispatcher {
  func continueTransfer(_ transfer: UnfinishedTransfer) -> Promise<TypedResponse<URL?>> {
    let call = makeCall(
      for: transfer.request, destination: transfer.destination.map { place in { .file(place, source: $0) } })
    func claimRecord() throws -> any CallRecord {
      guard let claim = try transfers?.claim(transfer.id) else {
        throw NetworkError(kind: .invalidRequest, reason: "the transfer is running, or is no longer recorded")
      }
      return TransferRecord(claim: claim, isContinued: true)
    }
    return observing(call) { enqueue(call, makeRecord: claimRecord) }.step { response in
      try StatusCodeValidator.success.validate(response)
      return TypedResponse(body: response.file, response: response)
    }
  }
}
