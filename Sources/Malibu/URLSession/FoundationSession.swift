import Foundation

/// A `URLSession` that keeps nothing but connections, and is invalidated when it is released.
final class FoundationSession: Sendable {
  /// Foundation turns a timeout into whole milliseconds, and traps on one that does not fit.
  private static let longestTimeout: TimeInterval = 2_000_000

  private let session: URLSession
  private let router = Router()

  init(connections: Int) {
    let settings: URLSessionConfiguration = .ephemeral
    settings.urlCache = nil
    settings.urlCredentialStorage = nil
    settings.httpCookieStorage = nil
    settings.httpShouldSetCookies = false
    settings.httpMaximumConnectionsPerHost = connections
    session = URLSession(configuration: settings, delegate: router, delegateQueue: nil)
  }

  deinit { session.finishTasksAndInvalidate() }

  func start(_ receiver: TaskReceiver, uploading file: URL?) -> URLSessionTask {
    var request = receiver.request.urlRequest
    request.timeoutInterval = min(receiver.request.timeout.rounded(.up), Self.longestTimeout)
    request.httpShouldHandleCookies = false
    let task: URLSessionTask =
      file.map { session.uploadTask(with: request, fromFile: $0) } ?? session.dataTask(with: request)
    let key = task.taskIdentifier
    router.receivers.withLock { $0[key] = receiver }
    receiver.end.onSettle { [router] _ in _ = router.receivers.withLock { $0.removeValue(forKey: key) } }
    task.resume()
    return task
  }
}

/// Hands each task's callbacks to its receiver.
private final class Router: NSObject, URLSessionDataDelegate, Sendable {
  let receivers = Locked<[Int: TaskReceiver]>([:])

  private func receiver(of task: URLSessionTask) -> TaskReceiver? {
    let key = task.taskIdentifier
    return receivers.withLock { $0[key] }
  }

  func urlSession(
    _ session: URLSession, dataTask: URLSessionDataTask, didReceive response: URLResponse,
    completionHandler: @escaping @Sendable (URLSession.ResponseDisposition) -> Void
  ) {
    receiver(of: dataTask)?.receive(response)
    completionHandler(.allow)
  }

  func urlSession(_ session: URLSession, dataTask: URLSessionDataTask, didReceive data: Data) {
    receiver(of: dataTask)?.receive(data)
  }

  func urlSession(
    _ session: URLSession, task: URLSessionTask, willPerformHTTPRedirection response: HTTPURLResponse,
    newRequest request: URLRequest, completionHandler: @escaping @Sendable (URLRequest?) -> Void
  ) {
    completionHandler(nil)
  }

  func urlSession(
    _ session: URLSession, task: URLSessionTask, didSendBodyData bytesSent: Int64, totalBytesSent: Int64,
    totalBytesExpectedToSend: Int64
  ) {
    guard let request = receiver(of: task)?.request else { return }
    request.call?.progress?.report(
      TransferProgress(.upload, completed: totalBytesSent, total: request.body?.length))
  }

  #if canImport(FoundationNetworking)
    /// On Linux a challenge comes after the whole 401, and a task with no credential to offer never ends.
    func urlSession(
      _ session: URLSession, task: URLSessionTask, didReceive challenge: URLAuthenticationChallenge,
      completionHandler: @escaping @Sendable (URLSession.AuthChallengeDisposition, URLCredential?) -> Void
    ) {
      receiver(of: task)?.finish(with: nil, response: challenge.failureResponse)
      completionHandler(.cancelAuthenticationChallenge, nil)
    }
  #endif

  func urlSession(_ session: URLSession, task: URLSessionTask, didCompleteWithError error: (any Error)?) {
    receiver(of: task)?.finish(with: error, response: task.response)
  }
}
