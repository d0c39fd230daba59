/// Header fields in order. Names match in any letter case, and may repeat. Line breaks at the end of a value, as in
/// one that was read from a file, are dropped.
///
///     response.headers["ETag"]
///     response.headers.values(for: "Set-Cookie")
///     for (name, value) in response.headers { print(name, value) }
public struct Headers: Sendable {
  /// One header line.
  public typealias Element = (name: String, value: String)

  private enum Storage: Sendable {
    /// `latin1` has the values that arrived as bytes which are not UTF-8.
    case fields([Element], latin1: [String] = [])
    /// Most replies have few fields read, so strings are made only for those.
    case received(HeaderBlock)
  }

  private var storage: Storage

  /// Creates headers from fields in order.
  public init(_ fields: [Element] = []) {
    let needsTrimming = fields.contains { $0.value.endsInLineBreak }
    storage = .fields(needsTrimming ? fields.map { ($0.name, $0.value.withoutFinalLineBreaks) } : fields)
  }

  /// Creates headers from a dictionary, sorted by name so that the order is stable.
  public init(_ dictionary: [String: String]) {
    self.init(dictionary.isEmpty ? [] : dictionary.sorted { $0.key < $1.key }.map { ($0.key, $0.value) })
  }

  package init(_ block: HeaderBlock) { storage = .received(block) }

  /// The field's values joined by commas, or `nil` if it is absent. Setting replaces them all.
  ///
  /// `Set-Cookie` values cannot be told apart once joined; read them with ``values(for:)``.
  public subscript(name: String) -> String? {
    get {
      var joined: String?
      forEachValue(for: name) { value in if joined?.append(", " + value) == nil { joined = value } }
      return joined
    }
    set {
      if newValue == nil, self[name] == nil { return }
      edit { fields in
        let place = fields.firstIndex { $0.name.equalsIgnoringCase(name) }
        if place != nil { fields.removeAll { $0.name.equalsIgnoringCase(name) } }
        if let newValue { fields.insert((name, newValue.withoutFinalLineBreaks), at: place ?? fields.count) }
      }
    }
  }

  /// The value of each line with this name, in order.
  public func values(for name: String) -> [String] {
    var found: [String] = []
    forEachValue(for: name) { found.append($0) }
    return found
  }

  /// Adds a line, and keeps any others of the same name.
  public mutating func append(_ value: String, for name: String) {
    edit { $0.append((name, value.withoutFinalLineBreaks)) }
  }

  /// Whether there are no fields.
  public var isEmpty: Bool { fields.isEmpty }

  /// The number of lines.
  public var count: Int { fields.count }

  /// Whether both are copies of one value. It takes constant time, and may say no to headers that are equal.
  package func isIdentical(to other: Headers) -> Bool {
    guard case .fields(let own, _) = storage, case .fields(let others, _) = other.storage else {
      return false
    }
    return own.withUnsafeBufferPointer { own in
      others.withUnsafeBufferPointer { $0.baseAddress == own.baseAddress }
    }
  }

  package mutating func removeAll(where isUnwanted: (Element) -> Bool) {
    edit { $0.removeAll(where: isUnwanted) }
  }

  /// Replaces each field that `other` has too, and adds the rest.
  package mutating func override(with other: Headers) {
    guard !other.isEmpty else { return }
    edit(addingLatin1: other.latin1Values) { fields in
      fields.removeAll { other[$0.name] != nil }
      fields += other.fields
    }
  }

  /// The members of a comma-separated field, across all its lines.
  package func members(of name: String) -> [String] {
    var found: [String] = []
    forEachValue(for: name) { value in
      let members = FieldSyntax.members(of: value)
      if found.isEmpty { found = members } else { found += members }
    }
    return found
  }

  /// Whether the field has one line, which is exactly one of `values`. It makes no string of a reply's bytes.
  package func has(_ name: String, among values: [String]) -> Bool {
    guard case .received(let block) = storage else { return self[name].map(values.contains) ?? false }
    return block.has(name, among: values)
  }

  /// Whether `token` is among the comma-separated values of `name`.
  package func lists(_ token: String, in name: String) -> Bool {
    members(of: name).contains { $0.equalsIgnoringCase(token) }
  }

  private func forEachValue(for name: String, _ body: (String) -> Void) {
    switch storage {
    case .fields(let fields, _):
      let length = name.utf8.count
      fields.withUnsafeBufferPointer { fields in
        for index in fields.indices
        where fields[index].name.utf8.count == length && fields[index].name.equalsIgnoringCase(name) {
          body(fields[index].value)
        }
      }
    case .received(let block): block.forEachValue(for: name, body)
    }
  }

  /// One entry a name, for Foundation's types.
  package var dictionary: [String: String] {
    var seen: Set<String> = []
    var joined: [String: String] = [:]
    for (name, _) in fields where seen.insert(name.lowercased()).inserted { joined[name] = self[name] }
    return joined
  }

  private var fields: [Element] {
    switch storage {
    case .fields(let fields, _): fields
    case .received(let block): block.fields
    }
  }

  /// The values that arrived as bytes which are not UTF-8, and so have one character for each byte.
  package var latin1Values: [String] {
    switch storage {
    case .fields(_, let latin1): latin1
    case .received(let block): block.latin1Values
    }
  }

  private mutating func edit(addingLatin1 added: [String] = [], _ change: (inout [Element]) -> Void) {
    var edited = fields
    let latin1 = added.isEmpty ? latin1Values : latin1Values + added
    // Letting go first keeps the array uniquely owned, so that it changes in place.
    storage = .fields([])
    change(&edited)
    storage = .fields(edited, latin1: latin1)
  }
}

extension String {
  fileprivate var endsInLineBreak: Bool {
    utf8.last { !$0.isBlank }.map { $0 == "\n" || $0 == "\r" } ?? false
  }

  fileprivate var withoutFinalLineBreaks: String {
    guard endsInLineBreak else { return self }
    let last = utf8.lastIndex { !$0.isBlank && $0 != "\n" && $0 != "\r" }
    return last.map { String(decoding: utf8[...$0], as: UTF8.self) } ?? ""
  }
}

extension Headers: Sequence {
  /// Iterates over the lines in order.
  public func makeIterator() -> IndexingIterator<[Element]> { fields.makeIterator() }
}

extension Headers: ExpressibleByDictionaryLiteral {
  /// Creates headers in the literal's order.
  public init(dictionaryLiteral elements: (String, String)...) { self.init(elements) }
}

extension Headers: Equatable {
  /// Whether both have the same lines in the same order, whatever the case of the names.
  public static func == (lhs: Headers, rhs: Headers) -> Bool {
    lhs.elementsEqual(rhs) { $0.name.equalsIgnoringCase($1.name) && $0.value == $1.value }
  }
}
