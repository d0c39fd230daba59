import Malibu

extension Headers {
  func adding(default name: String, _ value: String) -> Headers {
    var headers = self
    if self[name] == nil { headers.append(value, for: name) }
    return headers
  }

  /// Whether `token` is among the comma-separated values of `name`.
  func lists(_ token: String, in name: String) -> Bool {
    members(of: name).contains { $0.equalsIgnoringCase(token) }
  }
}
