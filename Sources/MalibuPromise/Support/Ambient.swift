/// A task-local value that also reaches the handlers which are added while it is set.
package enum Ambient {
  @TaskLocal package static var context: (any AnyObject & Sendable)?
}
