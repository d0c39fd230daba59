import Foundation

/// Fields and files for a `multipart/form-data` body (RFC 7578), sent in the order added.
public struct MultipartForm: Sendable {
  package struct Part: Sendable, Equatable {
    package let name: String
    package let fileName: String?
    package let mimeType: String?
    package var content: BodySegment

    package init(name: String, fileName: String? = nil, mimeType: String? = nil, content: BodySegment) {
      self.name = name
      self.fileName = fileName
      self.mimeType = mimeType
      self.content = content
    }
  }

  package var parts: [Part] = []

  /// Creates an empty form.
  public init() {}

  /// Adds a text field.
  public mutating func append(_ value: String, name: String) {
    parts.append(Part(name: name, content: .bytes(Data(value.utf8))))
  }

  /// Adds bytes: as a file if they have a `fileName`, and otherwise as a field.
  public mutating func append(data: Data, name: String, fileName: String? = nil, mimeType: String? = nil) {
    let type = mimeType ?? fileName.map(FileTypes.mediaType)
    parts.append(Part(name: name, fileName: fileName, mimeType: type, content: .bytes(data)))
  }

  /// Adds a file, which is read as it is sent. Its name and type default to those of `file`.
  public mutating func append(file: URL, name: String, fileName: String? = nil, mimeType: String? = nil) {
    let fileName = fileName ?? file.lastPathComponent
    let type = mimeType ?? FileTypes.mediaType(of: fileName)
    parts.append(Part(name: name, fileName: fileName, mimeType: type, content: .file(file)))
  }
}

/// A stretch of a request body.
package enum BodySegment: Sendable, Equatable {
  case bytes(Data)
  case file(URL)
  case fileRange(URL, Range<Int64>)
}
