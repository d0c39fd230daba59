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

extension Request {
  /// Whether any of the body is read from a file.
  var sendsFiles: Bool {
    switch body?.content {
    case .file: true
    case .multipart(let form): form.parts.contains { if case .file = $0.content { true } else { false } }
    default: false
    }
  }
}
