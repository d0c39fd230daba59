import Foundation

extension LoopbackServer {
  /// Header fields in the order of the wire. A name may repeat, in a dictionary literal too.
  public struct Headers: Sendable, Sequence, ExpressibleByDictionaryLiteral {
    /// One field, with its name spelled as it was given.
    public typealias Element = (name: String, value: String)

    private var fields: [Element]

    /// Makes headers from fields in order.
    public init(_ fields: [Element]) {
      self.fields = fields
    }

    /// Makes headers from a literal, keeping its order.
    public init(dictionaryLiteral elements: (String, String)...) {
      fields = elements.map { (name: $0, value: $1) }
    }

    /// The first value of `name`, whatever its letter case.
    public subscript(name: String) -> String? { values(for: name).first }

    /// Every value of `name`, whatever its letter case.
    public func values(for name: String) -> [String] {
      let wanted: String = name.lowercased()
      return fields.filter { $0.name.lowercased() == wanted }.map(\.value)
    }

    /// Goes through the fields in order.
    public func makeIterator() -> IndexingIterator<[Element]> { fields.makeIterator() }

    func adding(default name: String, _ value: String) -> Headers {
      self[name] == nil ? Headers(fields + [(name, value)]) : self
    }

    /// Whether `token` is among the comma-separated values of `name`.
    func lists(_ token: String, in name: String) -> Bool {
      values(for: name).flatMap { $0.split(separator: ",") }
        .contains { $0.trimmingCharacters(in: .whitespaces).lowercased() == token }
    }
  }
}
