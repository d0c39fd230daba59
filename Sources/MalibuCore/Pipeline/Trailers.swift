import MalibuPromise

/// The fields that follow a body. A streamed reply is handed over before they arrive, so its copies share them.
@usableFromInline
package final class Trailers: Sendable {
  package let fields: Lock<Headers>

  package init(_ fields: Headers = [:]) { self.fields = Lock(fields) }
}
