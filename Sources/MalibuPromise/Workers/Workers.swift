/// The process-wide threads on which handlers run unless they name a queue.
///
/// Jobs start in the order given. They may block: that delays the others by a few milliseconds, until the
/// pool has grown. An idle pool uses no CPU.
package enum Workers {
  private static let pool = WorkerPool()
  private static let taskExecutor = Executor()
  /// Set while `startTask` wants the next job that this thread enqueues to run on the spot.
  private static let inlineStart = ThreadLocal<Executor>()

  /// Runs Swift concurrency's jobs in the same line as those of ``run(_:)``.
  package static var executor: any TaskExecutor { taskExecutor }

  /// Runs `job` on a worker, never on the caller's stack.
  package static func run(_ job: @escaping @Sendable () -> Void) {
    pool.submit(.closure(job))
  }

  /// Spares each link of a chain the closure that ``run(_:)`` would need.
  static func runHandlers(of core: Core) { pool.submit(.handlers(core)) }

  /// Starts a detached task that prefers ``executor``.
  ///
  /// With `inline`, `body` runs on the calling thread, before this returns, until it first suspends.
  /// With `inheritsTaskLocals`, it gets the caller's task-local values and priority, but never its actor.
  @discardableResult
  package static func startTask(
    inline: Bool = false, inheritsTaskLocals: Bool = false, _ body: @escaping @Sendable () async -> Void
  ) -> Task<Void, Never> {
    func start() -> Task<Void, Never> {
      inheritsTaskLocals
        ? Task(executorPreference: taskExecutor, operation: body)
        : Task.detached(executorPreference: taskExecutor, operation: body)
    }
    return inline ? inlineStart.with(taskExecutor, start) : start()
  }

  /// Runs `job`, which calls no user code, on the library's own threads.
  package static func runLibraryJob(_ job: @escaping @Sendable () -> Void) {
    pool.submit(.closure(job))
  }

  private final class Executor: TaskExecutor {
    func enqueue(_ job: consuming ExecutorJob) {
      let job: WorkerPool.Job = .task(UnownedJob(job), asUnownedTaskExecutor())
      if Workers.inlineStart.take() != nil { job.run() } else { Workers.pool.submit(job) }
    }
  }
}
