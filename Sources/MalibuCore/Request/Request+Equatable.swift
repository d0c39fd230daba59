import Foundation

extension Request: Equatable {
  /// Whether two requests have the same values in their public properties, apart from ``preconditions``.
  ///
  /// - Models are equal by their own `==`, or else if they have one type and encode to the same JSON.
  /// - Validators, the encoder and context values may hold closures. They are equal if they have one type and,
  ///   where that type is `Equatable`, are equal by its `==`.
  /// - Files are compared by URL and are not read. A streamed body equals only its own copies.
  /// - A parameter that cannot be encoded, such as NaN, equals another that fails for the same
  ///   reason. A time of NaN equals nothing, as with any `Double`.
  public static func == (left: Request, right: Request) -> Bool {
    left.hasSameMessage(as: right) && left.hasSameSettings(as: right) && left.hasSameAttachments(as: right)
  }

  private func hasSameMessage(as other: Request) -> Bool {
    (method, resource, contentType, headers) == (
      other.method, other.resource, other.contentType, other.headers
    )
      && (parameterTree, queryTree) == (other.parameterTree, other.queryTree)
      && hasOnlyNilParameters == other.hasOnlyNilParameters
      && areEqual(body?.content, other.body?.content, by: areEqualBodies)
      && areEqual(queryModel, other.queryModel, by: areEqualModels)
  }

  private func hasSameSettings(as other: Request) -> Bool {
    timeout == other.timeout && deadline == other.deadline && retryPolicy == other.retryPolicy
      && decompresses == other.decompresses && followsRedirects == other.followsRedirects
      && storePolicy == other.storePolicy && delivery == other.delivery && label == other.label
      && cachePolicy == other.cachePolicy && cacheKey == other.cacheKey && cacheGroup == other.cacheGroup
      && cacheExpiration == other.cacheExpiration && compressesBody == other.compressesBody
  }

  private func hasSameAttachments(as other: Request) -> Bool {
    areEqual(encoder, other.encoder) { areEquivalent($0, $1) }
      && validators.elementsEqual(other.validators) { areEquivalent($0, $1) }
      && context.values.count == other.context.values.count
      && context.values.allSatisfy { key, value in
        other.context.values[key].map { areEquivalent(value, $0) } ?? false
      }
  }
}

private func areEqual<Value>(_ left: Value?, _ right: Value?, by compare: (Value, Value) -> Bool) -> Bool {
  guard let left, let right else { return left == nil && right == nil }
  return compare(left, right)
}

private func areEqualBodies(_ left: Request.Body.Content, _ right: Request.Body.Content) -> Bool {
  switch (left, right) {
  case (.data(let left), .data(let right)): left == right
  case (.file(let left), .file(let right)): left == right
  case (.fileRange(let left, let leftRange), .fileRange(let right, let rightRange)):
    left == right && leftRange == rightRange
  case (.resumable(let left), .resumable(let right)): left == right
  case (.multipart(let left), .multipart(let right)): left.parts == right.parts
  case (.encodable(let left), .encodable(let right)): areEqualModels(left, right)
  case (.stream(let left), .stream(let right)): left === right
  // With no `default`, a new kind of body does not compile until it is compared.
  case (.data, _), (.file, _), (.fileRange, _), (.resumable, _), (.multipart, _), (.encodable, _),
    (.stream, _):
    false
  }
}

private func areEqualModels(_ left: any Encodable & Sendable, _ right: any Encodable & Sendable) -> Bool {
  guard areEquivalent(left, right) else { return false }
  if left is any Equatable { return true }
  // The request's own encoder would not do, since it need not write keys in the same order twice.
  let encoder = JSONEncoder()
  encoder.outputFormatting = .sortedKeys
  encoder.nonConformingFloatEncodingStrategy = .convertToString(
    positiveInfinity: "inf", negativeInfinity: "-inf", nan: "nan")
  return (try? encoder.encode(left)) == (try? encoder.encode(right))
}

/// Whether two values have one type and, if that type is `Equatable`, are equal.
private func areEquivalent(_ left: Any, _ right: Any) -> Bool {
  func matches<Value: Equatable>(_ value: Value) -> Bool { value == right as? Value }
  guard type(of: left) == type(of: right) else { return false }
  guard let comparable = left as? any Equatable else { return true }
  return matches(comparable)
}
