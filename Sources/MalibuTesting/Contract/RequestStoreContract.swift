import Foundation
import Malibu

/// Checks that a `RequestStore` of your own keeps the rules that the outbox relies on.
///
/// It cannot check what happens when a process dies or the power fails.
public struct RequestStoreContract: Sendable {
  /// A part of the contract. Later versions may add rules.
  public struct Rule: Hashable, Sendable, CustomStringConvertible {
    /// The rule's name.
    public let description: String

    /// A new store has no rows, no arrivals and totals of zero.
    package static let empty = Rule(description: "empty")
    /// `folder` is `nil`, or a file URL that stays the same, can be written to, and is not another store's.
    package static let folder = Rule(description: "folder")
    /// Entries, lanes, marks and totals come back exactly as they were applied.
    package static let roundTrip = Rule(description: "roundTrip")
    /// Rows are replaced and removed in the stated order, and an entry without `content` keeps what it has.
    package static let changes = Rule(description: "changes")
    /// Each `EntryQuery` has the stated selection, order and limit. A limit of 0 or less selects nothing.
    package static let entryQueries = Rule(description: "entryQueries")
    /// So has each `LaneQuery`.
    package static let laneQueries = Rule(description: "laneQueries")
    /// Links are matched exactly, stay when their entry is replaced, and go when it is removed.
    package static let links = Rule(description: "links")
    /// A query sees what its transaction has applied, and nothing changes if the body throws.
    package static let transactions = Rule(description: "transactions")
    /// Writes from many threads run one at a time.
    package static let serialWrites = Rule(description: "serialWrites")
    /// `hasWork` is `true` if one of the lines has a lane that is due.
    package static let hasWork = Rule(description: "hasWork")
    /// A worker that has joined has not left, until it lets go of what `join` gave it.
    package static let workers = Rule(description: "workers")
  }

  /// A rule that a store has broken.
  public struct Finding: Equatable, Sendable, CustomStringConvertible {
    /// Which rule.
    public let rule: Rule

    /// What was expected, and what the store did.
    public let reason: String

    /// The rule and the reason.
    public var description: String { "\(rule): \(reason)" }
  }

  /// What ``verify()`` throws.
  public struct Violation: Error, CustomStringConvertible, LocalizedError {
    /// The first finding for each broken rule.
    public let findings: [Finding]

    /// The findings, one on each line.
    public var description: String {
      (["The store breaks the RequestStore contract."] + findings.map(\.description)).joined(separator: "\n")
    }

    /// The same as ``description``.
    public var errorDescription: String? { description }
  }

  private let makeStore: @Sendable () throws -> any RequestStore

  /// Creates the checks for the stores that `makeStore` gives. Each must be new and empty.
  public init(makeStore: @escaping @Sendable () throws -> any RequestStore) {
    self.makeStore = makeStore
  }

  /// Checks every rule, each on a new store, and throws a ``Violation`` if any is broken.
  public func verify() async throws {
    let findings = await findings()
    guard findings.isEmpty else { throw Violation(findings: findings) }
  }

  /// Checks every rule, each on a new store, and gives the first finding for each that is broken.
  public func findings() async -> [Finding] {
    await withCheckedContinuation { continuation in
      // A store may block, which a thread of the cooperative pool must not.
      Thread.detachNewThread { continuation.resume(returning: checks.compactMap(finding)) }
    }
  }

  private var checks: [(Rule, (StoreChecks) throws -> Void)] {
    [
      (.empty, { try $0.empty() }),
      (.folder, { try $0.folder(unlike: makeStore()) }),
      (.roundTrip, { try $0.roundTrip() }),
      (.changes, { try $0.changes() }),
      (.entryQueries, { try $0.entryQueries() }),
      (.laneQueries, { try $0.laneQueries() }),
      (.links, { try $0.links() }),
      (.transactions, { try $0.transactions() }),
      (.serialWrites, { try $0.serialWrites() }),
      (.hasWork, { try $0.hasWork() }),
      (.workers, { try $0.workers() }),
    ]
  }

  private func finding(for rule: Rule, check: (StoreChecks) throws -> Void) -> Finding? {
    do {
      try check(StoreChecks(store: makeStore()))
      return nil
    } catch {
      return Finding(
        rule: rule, reason: (error as? StoreChecks.Mismatch)?.reason ?? "the store threw: \(error)")
    }
  }
}
