import Foundation
import MalibuPostgres
import MalibuTesting
import PostgresSupport
import TestSupport

/// `make webhooks`: a throw-away database, a shop that takes orders, and three workers of which one is killed.
///
/// A worker is this program again, with the database's URL in `DATABASE_URL` and the argument `work`.
@main enum Demonstration {
  private static let orders: Int = 150
  /// More than two workers have lanes for, so that all three are sending.
  private static let subscribers: Int = 24

  static func main() async throws {
    if CommandLine.arguments.last == "work", let url = ProcessInfo.processInfo.environment["DATABASE_URL"] {
      return try await work(on: url)
    }
    let cluster = try await Postgres()
    let shop = try SQLConnection(cluster.url)
    try shop.run("CREATE TABLE subscribers (id text PRIMARY KEY, secret text NOT NULL)")
    try shop.run("CREATE TABLE orders (number integer PRIMARY KEY)")
    let secrets = (0..<subscribers).map { _ in WebhookSigner.makeSecret() }
    for (id, secret) in secrets.enumerated() {
      try shop.run("INSERT INTO subscribers VALUES ($1, $2)", ["\(id)", secret])
    }
    let gate = LoopbackServer.Gate()
    let server = try LoopbackServer { _ in [.wait(for: gate), .status(204)] }
    try await PostgresRequestStore(url: cluster.url).migrate()
    let webhooks = try sender(on: cluster.url)
    let placed = try takeOrders(in: shop, announcingTo: server.url, with: webhooks)
    print(
      "\(placed.count) orders were committed with their events, and \(orders - placed.count) rolled back.")

    let workers = try (0..<3).map { _ in
      try ChildProcess(Executable.built("Webhooks"), ["work"], environment: ["DATABASE_URL": cluster.url])
    }
    try await server.waitForRequests(subscribers, timeout: 120)
    workers[0].kill()
    print("Three workers were sending, and one is killed. The others take over its lanes after 3 s.")
    gate.open()
    for _ in 0..<1200 where try await webhooks.outbox.perform({ try $0.totals() }).pending > 0 {
      try await Task.sleep(for: .seconds(0.1))
    }

    let arrived = try verify(server.requests, with: secrets)
    guard arrived == placed else { throw SetUpError("These differ: \(arrived.symmetricDifference(placed))") }
    print("Every event arrived with a good signature, \(server.requests.count - placed.count) of them twice.")
    withExtendedLifetime((cluster, workers)) {}
  }

  private static func sender(on url: String) throws -> WebhookSender {
    let database = try SQLConnection(url)
    // The subscribers here are on loopback, which the default policy refuses.
    return WebhookSender(
      store: PostgresRequestStore(url: url, queue: "webhooks"), addressPolicy: AddressPolicy { !$0.isPublic },
      lease: 3
    ) { try database.run("SELECT secret FROM subscribers WHERE id = $1", [$0]).joined() }
  }

  private static func work(on url: String) async throws {
    let webhooks = try sender(on: url)
    webhooks.outbox.startAutomaticReplay()
    try await Task.sleep(for: .seconds(300))
    await webhooks.outbox.stop()
  }

  /// Gives the numbers of the orders that were committed.
  private static func takeOrders(in shop: SQLConnection, announcingTo url: URL, with webhooks: WebhookSender)
    throws
    -> Set<Int>
  {
    for number in 0..<orders {
      let subscriber = Subscriber(id: "\(number % subscribers)", url: url.absoluteString)
      let event = Event(type: "order.placed", data: ["number": number])
      let statement = try webhooks.statement(sending: event, to: subscriber)
      try shop.run("BEGIN")
      try shop.run("INSERT INTO orders VALUES ($1)", ["\(number)"])
      try shop.run(statement.text, statement.parameters)
      try shop.run(number % 7 == 0 ? "ROLLBACK" : "COMMIT")
    }
    return Set(try shop.run("SELECT number FROM orders").compactMap { Int($0) })
  }

  /// Gives the numbers of the orders whose events have a good signature.
  private static func verify(_ requests: [LoopbackServer.Request], with secrets: [String]) throws -> Set<Int>
  {
    struct Received: Decodable {
      let data: [String: Int]
    }
    let numbers = try requests.compactMap { request -> Int? in
      guard let number = try JSONDecoder().decode(Received.self, from: request.body).data["number"] else {
        return nil
      }
      let signature = try WebhookSigner.signature(
        id: request.headers["webhook-id"] ?? "", timestamp: request.headers["webhook-timestamp"] ?? "",
        body: request.body, secret: secrets[number % subscribers])
      return request.headers["webhook-signature"] == signature ? number : nil
    }
    return Set(numbers)
  }
}
