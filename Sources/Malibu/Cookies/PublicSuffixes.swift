import Foundation

/// The names, such as `co.uk`, below which unrelated owners have their domains.
protocol PublicSuffixes: Sendable {
  /// `name` is canonical, and has no final dot.
  func lists(_ name: String) -> Bool
}

extension PublicSuffixes {
  func contains(_ domain: String) -> Bool {
    let name = domain.hasSuffix(".") ? String(domain.dropLast()) : domain
    return name.isEmpty || lists(name)
  }
}

/// The rules of a file in the format of publicsuffix.org.
struct PublicSuffixList: PublicSuffixes {
  /// The system's list, or else libpsl's. Nothing is loaded until this is first read.
  static let system: (any PublicSuffixes)? =
    PublicSuffixList(path: "/usr/share/publicsuffix/public_suffix_list.dat") ?? LibPSL()

  private var names: Set<String> = []
  private var wildcards: Set<String> = []
  private var exceptions: Set<String> = []

  /// Gives `nil` for a file with no rules, which would make `co.uk` look like anyone's domain.
  init?(path: String) {
    guard let file = FileManager.default.contents(atPath: path) else { return nil }
    for line in [UInt8](file).split(separator: UInt8(ascii: "\n")) where line.first != UInt8(ascii: "/") {
      add(rule: String(decoding: line.prefix { $0 > 0x20 }, as: UTF8.self))
    }
    guard !names.isEmpty else { return nil }
  }

  func lists(_ name: String) -> Bool {
    guard let parent = name.cut(at: ".").tail else { return true }
    return !exceptions.contains(name) && (names.contains(name) || wildcards.contains(parent))
  }

  private mutating func add(rule: String) {
    let marker = rule.hasPrefix("!") ? 1 : rule.hasPrefix("*.") ? 2 : 0
    guard let name = Origin.canonical(host: String(rule.dropFirst(marker))) else { return }
    if rule.hasPrefix("!") {
      exceptions.insert(name)
    } else {
      // A cookie for a wildcard's parent would reach every suffix below it.
      names.insert(name)
      if marker > 0 { wildcards.insert(name) }
    }
  }
}

/// The list that is built into libpsl, which stays loaded for good.
///
/// The conformance is unchecked because the list is a C handle; it is constant.
struct LibPSL: PublicSuffixes, @unchecked Sendable {
  private typealias Builtin = @convention(c) () -> OpaquePointer?
  private typealias Query = @convention(c) (OpaquePointer, UnsafePointer<CChar>) -> Int32

  private let list: OpaquePointer
  private let query: Query

  init?() {
    guard
      let library = dlopen("libpsl.so.5", RTLD_NOW)
        ?? dlopen("libpsl.5.dylib", RTLD_NOW),
      let builtin = dlsym(library, "psl_builtin"),
      let query = dlsym(library, "psl_is_public_suffix"),
      let list = unsafeBitCast(builtin, to: Builtin.self)()
    else { return nil }
    self.list = list
    self.query = unsafeBitCast(query, to: Query.self)
  }

  func lists(_ name: String) -> Bool { query(list, name) != 0 }
}
