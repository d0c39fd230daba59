extension RequestEncoder {
  /// Adds the client's and the hooks' parameters to a link, but not those that the server has echoed in it,
  /// and no secret if the link leaves `origin`.
  func complete(link: inout HTTPURL, from origin: Origin, query: String?, base: HTTPURL?) {
    func pairs(_ query: String?) -> [String] { query?.pieces(separatedBy: "&") ?? [] }
    func name(_ pair: String) -> String { PercentEncoding.unescape(pair.cut(at: "=").head) }
    let home = base?.origin == link.origin ? base : nil
    let echoed = Set(pairs(link.query).map(name))
    let added = pairs(query).filter { link.origin == origin || !Redaction.standard.hides(name($0)) }
    link.userInfo = home?.userInfo
    link.append(
      query: (pairs(home?.query) + added).filter { !echoed.contains(name($0)) }.joined(separator: "&"))
  }
}
