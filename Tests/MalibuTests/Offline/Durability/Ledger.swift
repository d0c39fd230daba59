import Foundation
import MalibuTesting

/// What a server has received of the numbered writes that `ScriptProbe` makes. Each path is a lane.
struct Ledger {
  struct Arrival {
    let lane: String
    let key: String?
    let body: Data
    /// The writes in the body, with `nil` for one that is not whole.
    let numbers: [Int?]
    var isAccepted: Bool = true

    init(_ request: LoopbackServer.Request) {
      lane = request.path
      key = request.headers["Idempotency-Key"]
      body = request.body
      numbers = body.split(separator: 0x0A).map { line in
        let fields = line.dropFirst().prefix(24).split(separator: UInt8(ascii: ",")).prefix(2)
          .compactMap { Int(String(decoding: $0, as: UTF8.self)) }
        return fields.count == 2 && line == Ledger.body(fields[0], repeats: fields[1]) ? fields[0] : nil
      }
    }
  }

  var arrivals: [Arrival]

  init(_ requests: some Sequence<LoopbackServer.Request>) { arrivals = requests.map(Arrival.init) }

  static func body(_ number: Int, repeats: Int) -> Data {
    Data("[\(number),\(repeats),\"\(String(repeating: "\(number);", count: repeats))\"]".utf8)
  }

  static func numbers(storedIn output: String) -> [Int] {
    output.split(separator: "\n").compactMap { $0.hasPrefix("stored ") ? Int($0.dropFirst(7)) : nil }
  }

  /// The accepted writes in ascending order, each as often as it arrived.
  var numbers: [Int] { arrivals.filter(\.isAccepted).flatMap(\.numbers).compactMap { $0 }.sorted() }

  /// The ways in which the outbox has broken its promise. A lane may repeat `repeats` accepted requests.
  func faults(promised: [Int], repeats: Int) -> [String] {
    var faults = Set(promised).subtracting(numbers).sorted().map { "\($0) is lost" }
    var keys: Set<String?> = [nil]
    for (lane, arrivals) in Dictionary(grouping: arrivals, by: \.lane) {
      var (previous, highest, repeated): (Arrival?, Int, Int) = (nil, -1, 0)
      for arrival in arrivals {
        defer { previous = arrival }
        if let previous, previous.key == arrival.key {
          if previous.body != arrival.body { faults.append("\(lane) repeated a key with other bytes") }
          if previous.isAccepted { repeated += 1 }
          continue
        }
        if !keys.insert(arrival.key).inserted { faults.append("\(lane) went back to an earlier key") }
        if arrival.numbers.isEmpty || arrival.numbers.contains(nil) { faults.append("\(lane) sent damage") }
        for number in arrival.numbers.compactMap({ $0 }) {
          if number <= highest { faults.append("\(number) is out of order, or has a second key") }
          highest = number
        }
      }
      if repeated > repeats { faults.append("\(lane) repeated \(repeated) requests") }
    }
    return faults
  }
}
