/// Makes the schema `malibu`, or brings it up to date.
struct Migrator: Sendable {
  /// The first halves of the advisory locks' keys: "mali" and "malj" in ASCII.
  static let queueLocks: Int32 = 0x6d61_6c69
  static let schemaLock: Int32 = queueLocks + 1

  /// The statements that lead to each version. Those of a released version never change.
  var steps: [[String]] = [SchemaV1.tables + SchemaV1.producers + SchemaV1.workers]

  var version: Int64 { Int64(steps.count) }

  /// The version in the database, or 0 if there is none.
  func installedVersion(on session: Session) throws -> Int64 {
    // Unlike to_regclass, this does not ask a cache, which may not know yet what another session has just made.
    let lookUp = Query(
      "SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'malibu' AND tablename = 'version'")
    guard try !session.run([lookUp]).map({ _ in () }).isEmpty else { return 0 }
    return try session.run([Query("SELECT number FROM malibu.version")]).map { $0.integer(0) }.first ?? 0
  }

  func refuseIfNewer(_ installed: Int64) throws {
    guard installed > version else { return }
    throw NetworkError.postgres(
      "the PostgreSQL schema malibu has version \(installed), and this release of Malibu knows only up to \(version)"
    )
  }

  /// Every transaction of a store shares the schema's lock before it takes any other. So this waits for those that
  /// are under way, and cannot deadlock with them.
  func migrate(on session: Session, ifMissing willMake: () -> Void) throws {
    do {
      let found = try installedVersion(on: session)
      guard found != version else { return }
      if found == 0 { willMake() }
      try session.run([
        Query("BEGIN ISOLATION LEVEL READ COMMITTED"), Query("SET LOCAL lock_timeout = '10s'"),
        Query("SET LOCAL idle_in_transaction_session_timeout = '5s'"),
        Query("SELECT pg_advisory_xact_lock(\(Self.schemaLock), 0)"),
      ])
      let installed = try installedVersion(on: session)
      try refuseIfNewer(installed)
      guard installed < version else { return }
      // An administrator may have made the schema for a role that cannot, and even IF NOT EXISTS needs that right.
      let lookUp = Query("SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'malibu'")
      let creation = try session.run([lookUp]).map { _ in () }.isEmpty ? ["CREATE SCHEMA malibu"] : []
      let changes = creation + steps.dropFirst(Int(max(0, installed))).joined()
      try session.run(
        changes.map { Query($0) } + [
          Query("UPDATE malibu.version SET number = $1", version), Query("COMMIT"),
        ])
    } catch let error as PostgresError where error.isLackOfPrivilege {
      throw NetworkError.postgres(
        "this role may not make or use the PostgreSQL schema malibu; run `malibu-outbox migrate` as one that may, "
          + "and grant this one access", cause: error)
    }
  }
}
