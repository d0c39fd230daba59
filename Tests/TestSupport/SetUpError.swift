/// A failure of a test's surroundings rather than of the code under test.
package struct SetUpError: Error, CustomStringConvertible {
  package let description: String

  package init(_ description: String) {
    self.description = description
  }
}
