import Foundation

/// One SQL statement, for any PostgreSQL driver.
public struct PostgresStatement: Sendable, Equatable {
  /// The SQL, with `$1`, `$2` and so on. It is the same for every request.
  public let text: String

  /// The values to bind, as text.
  public let parameters: [String?]
}

extension OfflineStore {
  /// The statement that stores `request` as `.durable`, for you to run in a transaction of your own.
  ///
  /// A worker sends the request once that commits, and never if it rolls back. The request's files are read now.
  /// It does not use the database. But unless you have awaited ``PostgresRequestStore/migrate()``, it blocks until a
  /// new client has found or made the schema: within that client's first 5 seconds, or in a task only within its first
  /// second unless the schema was found missing.
  /// - Throws: `.invalidRequest` if the request could never be sent, or the store is no ``PostgresRequestStore``.
  public func statement(for request: Request) throws -> PostgresStatement {
    guard let store = outbox.store as? PostgresRequestStore else {
      throw NetworkError(
        kind: .invalidRequest,
        reason: "statement(for:) needs a PostgresRequestStore in settings.offline.store")
    }
    try store.checkQueueName()
    let body = try Arrival.body(for: outbox.record(for: request))
    store.awaitFirstPreparation()
    return PostgresStatement(
      text: "SELECT malibu.append($1::text, NULL, decode($2::text, 'base64'))",
      parameters: [store.queue, body.base64EncodedString()])
  }
}
