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

    /// A new store has no records, no tags and totals of zero.
    public static let empty = Rule(description: "empty")
    /// `folder` is a file URL that stays the same, can be written to, and is not another store's.
    public static let folder = Rule(description: "folder")
    /// A record comes back exactly as it was inserted.
    public static let roundTrip = Rule(description: "roundTrip")
    /// Inserting a taken id is a `.storage` error, and changes nothing.
    public static let uniqueIDs = Rule(description: "uniqueIDs")
    /// Records are listed by state in ascending order of id, up to the limit.
    public static let order = Rule(description: "order")
    /// `change` edits or removes one record, says whether it was there, and does nothing if the edit throws.
    public static let change = Rule(description: "change")
    /// `change(all:)` edits each record that is there, and passes on an error.
    public static let changeAll = Rule(description: "changeAll")
    /// `removeAll` empties one list, and no other.
    public static let removeAll = Rule(description: "removeAll")
    /// The totals follow every change.
    public static let totals = Rule(description: "totals")
    /// A page starts after the given id, whether or not that is a record's.
    public static let paging = Rule(description: "paging")
    /// Tags are matched exactly, and follow a record's state and content.
    public static let tags = Rule(description: "tags")
    /// An insert that would pass a limit is a `.storage` error, and changes nothing.
    public static let limits = Rule(description: "limits")
    /// Inserts from many threads cannot pass a limit, or take one id twice.
    public static let concurrentInserts = Rule(description: "concurrentInserts")
    /// Changes from many threads never undo each other.
    public static let concurrentChanges = Rule(description: "concurrentChanges")
    /// The replay lock has one holder at a time, and any thread can release it.
    public static let replayLock = Rule(description: "replayLock")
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

  private let requiresAtomicChangeAll: Bool
  private let makeStore: @Sendable () throws -> any RequestStore

  /// Creates the checks for the stores that `makeStore` gives. Each must be new and empty.
  ///
  /// With `requiresAtomicChangeAll`, `change(all:)` must change nothing if its edit throws. The protocol only
  /// recommends that, and its default implementation does not do it.
  public init(
    requiresAtomicChangeAll: Bool = false, makeStore: @escaping @Sendable () throws -> any RequestStore
  ) {
    self.requiresAtomicChangeAll = requiresAtomicChangeAll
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
      (.empty, { try $0.empty() }), (.folder, { try $0.folder(unlike: makeStore()) }),
      (.roundTrip, { try $0.roundTrip() }), (.uniqueIDs, { try $0.uniqueIDs() }),
      (.order, { try $0.order() }),
      (.change, { try $0.change() }), (.changeAll, { try $0.changeAll(isAtomic: requiresAtomicChangeAll) }),
      (.removeAll, { try $0.removeAll() }), (.totals, { try $0.totals() }), (.paging, { try $0.paging() }),
      (.tags, { try $0.tags() }), (.limits, { try $0.limits() }),
      (.concurrentInserts, { try $0.concurrentInserts() }),
      (.concurrentChanges, { try $0.concurrentChanges() }),
      (.replayLock, { try $0.replayLock() }),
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
