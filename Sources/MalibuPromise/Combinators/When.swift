/// Makes a promise for the values of all `promises`, in their order. It fails on the first error.
///
/// After an error the others carry on. Cancelling the result cancels those that no other branch wants.
public func when<Value>(_ promises: [Promise<Value>]) -> Promise<[Value]> {
  gather(promises, part: { try $0.get() }, whole: { $0 })
}

/// Makes a promise for the values of all `promises`, under their keys. It fails on the first error.
public func when<Key: Sendable, Value>(_ promises: [Key: Promise<Value>]) -> Promise<[Key: Value]> {
  gather(promises, part: { try $0.get() })
}

/// Makes a promise for the outcomes of all `promises`, in their order. No error of theirs fails it.
public func when<Value>(settled promises: [Promise<Value>]) -> Promise<[Result<Value, any Error>]> {
  gather(promises, part: { $0 }, whole: { $0 })
}

/// Makes a promise for the outcomes of all `promises`, under their keys. No error of theirs fails it.
public func when<Key: Sendable, Value>(
  settled promises: [Key: Promise<Value>]
) -> Promise<[Key: Result<Value, any Error>]> {
  gather(promises, part: { $0 })
}

/// Makes a promise for two values of any types. It fails on the first error.
public func when<A, B>(_ a: Promise<A>, _ b: Promise<B>) -> Promise<(A, B)> {
  let all = Gathering<(A?, B?), (A, B)>(count: 2, into: (nil, nil)) { parts in
    if case (let a?, let b?) = parts { (a, b) } else { nil }
  }
  all.add(a) { $0.0 = try $1.get() }
  all.add(b) { $0.1 = try $1.get() }
  return all.promise
}

/// Makes a promise for three values of any types. It fails on the first error.
public func when<A, B, C>(_ a: Promise<A>, _ b: Promise<B>, _ c: Promise<C>) -> Promise<(A, B, C)> {
  let all = Gathering<(A?, B?, C?), (A, B, C)>(count: 3, into: (nil, nil, nil)) { parts in
    if case (let a?, let b?, let c?) = parts { (a, b, c) } else { nil }
  }
  all.add(a) { $0.0 = try $1.get() }
  all.add(b) { $0.1 = try $1.get() }
  all.add(c) { $0.2 = try $1.get() }
  return all.promise
}

/// Makes a promise for four values of any types. It fails on the first error.
public func when<A, B, C, D>(
  _ a: Promise<A>, _ b: Promise<B>, _ c: Promise<C>, _ d: Promise<D>
) -> Promise<(A, B, C, D)> {
  let all = Gathering<(A?, B?, C?, D?), (A, B, C, D)>(count: 4, into: (nil, nil, nil, nil)) {
    if case (let a?, let b?, let c?, let d?) = $0 { (a, b, c, d) } else { nil }
  }
  all.add(a) { $0.0 = try $1.get() }
  all.add(b) { $0.1 = try $1.get() }
  all.add(c) { $0.2 = try $1.get() }
  all.add(d) { $0.3 = try $1.get() }
  return all.promise
}

private func gather<Value, Part: Sendable, Whole>(
  _ promises: [Promise<Value>],
  part: @escaping @Sendable (Result<Value, any Error>) throws -> Part,
  whole: @escaping @Sendable ([Part]) -> Whole
) -> Promise<Whole> {
  let slots: [Part?] = Array(repeating: nil, count: promises.count)
  let all = Gathering<[Part?], Whole>(count: slots.count, into: slots) { parts in
    whole(parts.compactMap { $0 })
  }
  for (index, promise) in promises.enumerated() {
    all.add(promise) { $0[index] = try part($1) }
  }
  return all.promise
}

private func gather<Key: Sendable, Value, Part: Sendable>(
  _ promises: [Key: Promise<Value>],
  part: @escaping @Sendable (Result<Value, any Error>) throws -> Part
) -> Promise<[Key: Part]> {
  let keys = Array(promises.keys)
  return gather(Array(promises.values), part: part) { parts in
    Dictionary(zip(keys, parts)) { first, _ in first }
  }
}
