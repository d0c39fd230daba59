/// Makes a promise that settles as the first of `promises` to settle does.
///
/// The losers carry on. Cancelling the race cancels those of them that no other branch wants. Among promises
/// that have settled already, the first in the array wins. An empty array gives ``PromiseError/emptyRace``.
public func race<Value>(_ promises: [Promise<Value>]) -> Promise<Value> {
  guard !promises.isEmpty else { return Promise(error: PromiseError.emptyRace) }
  let winner = Promise<Value>()
  let handler = Handler { winner.core.settle($0, abandoningSources: false) }
  let contenders = promises.first { $0.core.outcome != nil }.map { [$0] } ?? promises
  for contender in contenders { winner.core.depend(on: contender.core, through: handler) }
  return winner
}
