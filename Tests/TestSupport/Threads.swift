import Foundation
import Malibu

/// Runs work that blocks for long, or needs a stack of a known size, on a thread of its own.
package func onThread<Value: Sendable>(stackSize: Int? = nil, _ work: @escaping @Sendable () throws -> Value)
  -> Promise<Value>
{
  let promise = Promise<Value>()
  let thread = Thread { promise.settle(Result(catching: work)) }
  if let stackSize { thread.stackSize = stackSize }
  thread.start()
  return promise
}
