/// A value for each origin that was used lately, so that memory does not grow with the number of origins.
///
/// It keeps two generations. When the newer is full the older is dropped, except for the values that are in use.
package struct OriginTable<Value: Sendable>: Sendable {
  /// An origin is kept until at least this many others have been used after it.
  package static var generationSize: Int { 4096 }

  private let isInUse: @Sendable (Value) -> Bool
  private var newer: [Origin: Value] = [:]
  private var older: [Origin: Value] = [:]

  package init(keeping isInUse: @escaping @Sendable (Value) -> Bool = { _ in false }) {
    self.isInUse = isInUse
  }

  package var count: Int { newer.count + older.count }

  package func contains(_ origin: Origin) -> Bool { newer[origin] != nil || older[origin] != nil }

  /// Changes the origin's value in place, starting from `initial` if it has none.
  package mutating func update<Outcome>(
    _ origin: Origin, initial: Value, _ change: (inout Value) throws -> Outcome
  ) rethrows -> Outcome {
    if newer.index(forKey: origin) == nil {
      let value = older.removeValue(forKey: origin) ?? initial
      if newer.count >= Self.generationSize {
        older = older.filter { isInUse($0.value) }.merging(exchange(&newer, with: [:])) { _, new in new }
      }
      newer[origin] = value
    }
    return try change(&newer[origin, default: initial])
  }
}
