import Foundation
import MalibuPostgres

/// The command line.
struct Arguments {
  enum Command: String {
    case list, show, retry, remove, export, `import`, check, migrate
  }

  static let help: String = """
    Usage: malibu-outbox COMMAND FOLDER [ARGUMENTS] [OPTIONS]

    FOLDER is an offline store, or the client's folder that contains "offline". It may come before COMMAND.
    A postgresql:// URL can stand in its place.

    Commands:
      list FOLDER           Lists the entries, oldest first.
      show FOLDER ID        Shows one entry, with its headers, body and last failure.
      retry FOLDER ID...    Moves failed entries back into line, with those that failed because they did.
      remove FOLDER ID...   Removes entries. Those that wait for them move to the failed list.
      export FOLDER FILE    Writes everything, secrets included, to a new file of mode 0600.
      import FOLDER FILE    Adds the entries of an export, and creates the store if there is none.
      check FOLDER          Checks the database, its totals, and every record and file. Repairs nothing.
      migrate URL           Makes the PostgreSQL schema, or brings it up to date.

    Options:
      --json                Prints JSON instead of a table.
      --queue NAME          With a URL: the queue, if it is not "default".
      --list NAME           With list: only the pending, failed or damaged entries.
      --after ID            With list: only the entries after this one.
      --limit COUNT         With list: at most this many entries.
      --hide NAME           With list and show: also masks values with this name. May be repeated.
      --force               With remove: also removes what may have arrived, with the rest of its batch.
      --skip-conflicts      With import: keeps the store's entry where the export has another with its id.
      --again               With import: also adds back what this store has delivered since.
      -h, --help            Prints this text.

    The exit status is 0 for success, 1 for a failure or a finding of check, and 2 for wrong usage.
    """

  private static let commandsOfOptions: [String: [Command]] = [
    "--list": [.list], "--after": [.list], "--limit": [.list], "--hide": [.list, .show],
    "--skip-conflicts": [.import], "--again": [.import], "--force": [.remove],
  ]

  private(set) var command: Command = .list
  private(set) var store: String = ""
  private(set) var queue: String?
  private(set) var file: String = ""
  private(set) var ids: [Int64] = []
  private(set) var isJSON: Bool = false
  private(set) var list: RequestRecord.State?
  private(set) var after: Int64?
  private(set) var limit: Int = .max
  private(set) var hiddenNames: [String] = []
  private(set) var isForced: Bool = false
  private(set) var skipsConflicts: Bool = false
  private(set) var importsAgain: Bool = false

  /// Gives `nil` if the words ask for help.
  init?(_ words: ArraySlice<String>) throws {
    var rest = words
    var (operands, options): ([String], [String]) = ([], [])
    while let word = rest.popFirst() {
      if word == "--help" || word == "-h" { return nil }
      if word == "--" {
        operands += exchange(&rest, with: [])
      } else if word.hasPrefix("-"), Int64(word) == nil {
        try read(option: word, from: &rest)
        options.append(word)
      } else {
        operands.append(word)
      }
    }
    try read(operands: operands)
    for option in options {
      guard let commands = Self.commandsOfOptions[option], !commands.contains(command) else { continue }
      throw Self.misuse("\(option) does not go with \(command)")
    }
  }

  private mutating func read(option: String, from rest: inout ArraySlice<String>) throws {
    func value<Value>(_ expected: String, _ parse: (String) -> Value?) throws -> Value {
      guard let value = rest.popFirst().flatMap(parse) else {
        throw Self.misuse("\(option) needs \(expected)")
      }
      return value
    }
    switch option {
    case "--json": isJSON = true
    case "--skip-conflicts": skipsConflicts = true
    case "--force": isForced = true
    case "--again": importsAgain = true
    case "--list": list = try value("pending, failed or damaged") { RequestRecord.State(rawValue: $0) }
    case "--after": after = try value("an id") { Int64($0) }
    case "--limit": limit = try value("a count") { UInt($0).map { Int(clamping: $0) } }
    case "--queue": queue = try value("a name") { $0 }
    case "--hide": hiddenNames.append(try value("a name") { $0 })
    default: throw Self.misuse("there is no option \(option)")
    }
  }

  private mutating func read(operands: [String]) throws {
    var rest = operands[...]
    guard let index = rest.prefix(2).firstIndex(where: { Command(rawValue: $0) != nil }),
      let command = Command(rawValue: rest.remove(at: index))
    else { throw Self.misuse("give one of list, show, retry, remove, export, import, check and migrate") }
    guard let store = rest.popFirst(), !store.isEmpty else {
      throw Self.misuse("\(command) needs a folder or a URL")
    }
    // An error about a file or an id would show the password.
    guard !rest.contains(where: PostgresRequestStore.isURL) else {
      throw Self.misuse("a URL goes in the folder's place")
    }
    guard PostgresRequestStore.isURL(store) || (command != .migrate && queue == nil && !store.contains("://"))
    else {
      throw Self.misuse(
        "\(queue == nil ? command.rawValue : "--queue") needs a URL to start with postgresql://")
    }
    self.command = command
    self.store = store
    switch command {
    case .list, .check, .migrate:
      guard rest.isEmpty else { throw Self.misuse("\(command) takes only a folder") }
    case .export, .import:
      guard let file = rest.first, rest.count == 1 else { throw Self.misuse("\(command) needs one file") }
      self.file = file
    case .show, .retry, .remove:
      guard command == .show ? rest.count == 1 : !rest.isEmpty else {
        throw Self.misuse("\(command) needs \(command == .show ? "one id" : "one or more ids")")
      }
      var seen: Set<Int64> = []
      for word in rest {
        guard let id = Int64(word) else { throw Self.misuse("\"\(word)\" is not an id") }
        if seen.insert(id).inserted { ids.append(id) }
      }
    }
  }

  private static func misuse(_ problem: String) -> ToolError {
    ToolError(problem + "; see --help", status: 2)
  }
}
