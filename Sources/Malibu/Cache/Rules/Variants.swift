/// Which of a URL's stored replies suits a request (RFC 9111 §4.1).
enum Variants {
  /// Lists in which neither order nor letter case has a meaning.
  private static let unordered: Set<String> = ["accept-charset", "accept-encoding"]

  /// Stands for the request's values of the fields that `reply` varies on. It is a digest, since they may be secret.
  static func name(of request: Headers, varyingAs reply: Headers) -> String {
    let fields = Set(reply.members(of: "Vary").map { $0.lowercased() }).sorted()
    guard !fields.isEmpty else { return "" }
    let lines = fields.map { field in
      // A field that is absent matches only one that is absent, not one that is empty.
      request[field] == nil
        ? field : field + ":" + normalized(request.members(of: field), of: field).joined(separator: ",")
    }
    return SHA256.hex(of: lines.joined(separator: "\n"), digits: 32)
  }

  private static func normalized(_ members: [String], of field: String) -> [String] {
    guard unordered.contains(field) || field == "accept-language" else { return members }
    let plain = members.map { $0.lowercased().filter { $0 != " " && $0 != "\t" } }
    // Servers often read languages of equal weight in order.
    return unordered.contains(field) ? plain.sorted() : plain
  }
}
