import MalibuPromise

/// How far a request got, for whoever keeps it on disk and must decide whether to send it again.
///
/// The call's result cannot say that: an interceptor may replace it, and a cancelled call has none.
package final class Receipt: Sendable {
  /// What is known once the call has ended.
  package struct Summary: Sendable {
    /// How many sends the server has answered without acting on the request.
    package var declinedSends: Int = 0
    /// The head of the request's own reply, if its body could not be read. It still says what became of a write.
    package var unreadHead: Response?
    /// Whether the retry policy has gone on after a try that may have reached the server.
    package var wasRetriedAfterSend: Bool = false
    package var couldNotBeEncoded: Bool = false
    /// The highest that a resumable upload has moved the server's offset to.
    package var uploadOffset: Int64?
    /// The resume record of a finished upload, to be removed once the request has left the disk. In the other
    /// order, a crash between the two would have the upload created again.
    package var finishedUpload: String?
  }

  private let state = Lock(Summary())

  package init() {}

  package var summary: Summary { state.value }

  package func record(_ change: (inout Summary) -> Void) { state.withLock(change) }

  /// Forgets the unread reply of an earlier try, unless that was a success, which no later failure undoes.
  package func beginAttempt() { replaceUnreadHead(with: nil) }

  fileprivate func replaceUnreadHead(with head: Response?) {
    state.withLock { summary in
      let hasSucceeded = summary.unreadHead?.isSuccess ?? false
      if !hasSucceeded { summary.unreadHead = head }
    }
  }
}

extension PreparedRequest {
  /// Puts the head of a reply whose body failed on the request's receipt, if it has one.
  package func noteUnreadReply(status: Int, headers: Headers) {
    guard let receipt else { return }
    // The call holds the receipt, which therefore must not hold the call.
    var request = self
    request.call = call?.outline()
    request.receipt = nil
    receipt.replaceUnreadHead(with: Response(request: request, statusCode: status, headers: headers))
  }
}

extension Call {
  /// What the call's receipt says now. It is empty for a call that has none.
  package var receiptSummary: Receipt.Summary { options.receipt?.summary ?? Receipt.Summary() }
}
