extension Promise where Value == Response {
  /// Requires a 2xx, and a media type that the request's `Accept` allows. An empty body needs no type.
  ///
  /// `application/json` allows a type such as `application/vnd.api+json`, and the reverse.
  public func validate() -> NetworkPromise { validateInPlace(DefaultValidator()) }

  /// Requires one of these statuses.
  public func validate(statusCodes: some Collection<Int> & Sendable) -> NetworkPromise {
    validate(using: StatusCodeValidator(statusCodes: statusCodes))
  }

  /// Requires a status in an open-ended range, such as `..<400`.
  @_disfavoredOverload
  public func validate(statusCodes: some RangeExpression<Int> & Sendable) -> NetworkPromise {
    validate(using: StatusCodeValidator(statusCodes: statusCodes))
  }

  /// Requires one of these media types, which may have wildcards. Case and parameters are ignored.
  public func validate(contentTypes: some Sequence<String>) -> NetworkPromise {
    validateInPlace(ContentTypeValidator(contentTypes: contentTypes))
  }

  /// Requires that `validator` accepts the response.
  public func validate(using validator: some Validating) -> NetworkPromise {
    step { try $0.validate(using: validator) }
  }

  /// A built-in validator is quick, so it needs no thread of its own.
  private func validateInPlace(_ validator: some Validating) -> NetworkPromise {
    transform { response in try response.loggingFailure { try $0.validate(using: validator) } }
  }
}
