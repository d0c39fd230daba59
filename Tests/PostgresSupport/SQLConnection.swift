import CMalibuPostgres
import Foundation
import MalibuPostgres
import TestSupport

/// Stands for an app's own driver: plain libpq, with untyped text parameters. Calls block, one at a time.
package final class SQLConnection: @unchecked Sendable {
  package struct Failure: Error, CustomStringConvertible {
    package let description: String
  }

  private let handle: OpaquePointer?
  private let lock = NSLock()

  package init(_ url: String) throws {
    handle = PQconnectdb(url)
    PQsetNoticeProcessor(handle, { _, _ in }, nil)
    guard PQstatus(handle) == CONNECTION_OK else { throw failure }
  }

  deinit { PQfinish(handle) }

  /// Runs one statement, and gives the first column of its rows.
  @discardableResult
  package func run(_ text: String, _ parameters: [String?] = []) throws -> [String] {
    let values = parameters.map { $0.flatMap { UnsafePointer(strdup($0)) } }
    defer { for value in values { free(UnsafeMutablePointer(mutating: value)) } }
    return try lock.withLock {
      let result = PQexecParams(handle, text, Int32(values.count), nil, values, nil, nil, 0)
      defer { PQclear(result) }
      guard [PGRES_COMMAND_OK, PGRES_TUPLES_OK].contains(PQresultStatus(result)) else { throw failure }
      return (0..<PQntuples(result)).map { String(cString: PQgetvalue(result, $0, 0)) }
    }
  }

  /// Runs any number of statements.
  package func run(script: String) throws {
    try lock.withLock {
      let result = PQexec(handle, script)
      defer { PQclear(result) }
      guard [PGRES_COMMAND_OK, PGRES_TUPLES_OK].contains(PQresultStatus(result)) else { throw failure }
    }
  }

  package func run(_ statement: PostgresStatement) throws { try run(statement.text, statement.parameters) }

  private var failure: Failure { Failure(description: String(cString: PQerrorMessage(handle))) }
}

extension Postgres {
  /// Makes an empty database, for a test that changes the schema or counts sessions, and gives its name.
  package func makeDatabase() throws -> String {
    let name = "test_\(UInt64.random(in: .min ... .max))"
    try SQLConnection(url).run("CREATE DATABASE \(name)")
    return name
  }
}
