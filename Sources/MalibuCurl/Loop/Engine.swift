import CMalibuCurl
import Foundation
import MalibuCore
import Synchronization

/// The event loop: it takes commands, admits transfers, lets libcurl work, and keeps deadlines.
///
/// While it is busy each turn is a block on `queue`, in line with the blocks that start requests, which saves
/// waking a thread for each. When it falls quiet it moves back to a thread of its own, since a process has only
/// so many Dispatch threads and a wait on one would hold it. It also moves back if Dispatch has none to give.
///
/// It owns C handles, and is unchecked because one turn runs at a time, and each schedules the next.
final class Engine: @unchecked Sendable {
  private enum QueuedTurn: UInt8, AtomicRepresentable {
    case absent, waiting
    /// The loop's own thread has taken over, and the block that is still on `queue` is to do nothing.
    case abandoned
  }

  /// Streams have connections of their own where HTTP/2 is asked for, and so their own handshake.
  private struct Destination: Hashable {
    let origin: Origin
    let isStream: Bool
  }

  /// How long a turn may wait for `queue` to get a thread.
  private static let longestWaitForQueue: DispatchTimeInterval = .milliseconds(50)
  /// The longest wait on `queue`.
  private static let busyWaitInMilliseconds: Int32 = 2
  /// How late the loop can wake for a deadline on a machine that is merely busy.
  private static let longestLateness: TimeInterval = 0.5

  private let queue: DispatchQueue
  /// Hands the loop back to its own thread.
  private let handBack = DispatchSemaphore(value: 0)
  private let queuedTurn = Atomic(QueuedTurn.absent)
  private var lastThread: pthread_t?
  @exclusivity(unchecked) private var batch: [Command] = []
  private let settings: CurlSettings
  private let inbox: Inbox
  private let multi: Multi
  private let channels: Channels
  @exclusivity(unchecked) private var lanes: Lanes
  @exclusivity(unchecked) private var active: Set<Transfer> = []
  /// The first transfer to each origin that may speak HTTP/2, and those that wait to see if they can share
  /// its connection.
  @exclusivity(unchecked) private var handshakes: [Destination: (first: Transfer, waiting: [Transfer])] = [:]
  /// No deadline falls before this, so most turns of the loop look at none.
  private var nextDeadline: Instant = .never
  @exclusivity(unchecked) private var polling = PollingPolicy()
  /// How many callers are cancelling all their calls.
  private var holds: Int = 0
  private var isStopping: Bool = false

  init(settings: CurlSettings, inbox: Inbox, queue: DispatchQueue) throws {
    self.queue = queue
    self.settings = settings
    self.inbox = inbox
    multi = try Multi(settings: settings, inbox: inbox)
    channels = Channels(multi: multi, inbox: inbox)
    lanes = Lanes(perHost: settings.maxConnectionsPerHost, budget: Sockets.budget)
  }

  /// The body of the loop's own thread.
  func run() {
    while !isStopping {
      guard turn(waitingAtMost: .max), queuedTurn.load(ordering: .acquiring) == .absent else { continue }
      scheduleTurn()
      while handBack.wait(timeout: .now() + Self.longestWaitForQueue) == .timedOut, !abandonQueuedTurn() {}
    }
    for transfer in active { end(transfer, with: CancellationError()) }
    runCommands(closing: true)
    channels.closeAll()
  }

  private func abandonQueuedTurn() -> Bool {
    queuedTurn.compareExchange(expected: .waiting, desired: .abandoned, ordering: .acquiringAndReleasing)
      .exchanged
  }

  private func scheduleTurn() {
    queuedTurn.store(.waiting, ordering: .releasing)
    queue.async { [self] in
      guard queuedTurn.exchange(.absent, ordering: .acquiringAndReleasing) == .waiting else { return }
      if turn(waitingAtMost: Self.busyWaitInMilliseconds) { scheduleTurn() } else { handBack.signal() }
    }
  }

  /// Returns whether the loop is busy.
  private func turn(waitingAtMost milliseconds: Int32) -> Bool {
    blockSIGPIPE()
    runCommands()
    admit()
    // This sends what has just been admitted.
    performAndFinish()
    let mayWait = !isStopping && (holds > 0 || !handshakes.values.contains(where: \.first.hasEnded))
    let waited = waitForWork(atMost: mayWait ? milliseconds : 0)
    performAndFinish()
    let now = Instant.now
    if nextDeadline <= now { enforceDeadlines() }
    if channels.nextDeadline <= now { channels.enforceDeadlines() }
    inbox.endTurn()
    return !isStopping && waited * 1000 < Double(Self.busyWaitInMilliseconds)
  }

  private func performAndFinish() {
    multi.poller?.perform()
    while let (easy, result) = multi.nextFinished() {
      if let transfer = Transfer.owner(of: easy) { end(transfer, with: transfer.failure(for: result)) }
    }
    endHandshakeWaits()
    admit()
  }

  /// libcurl is told to leave signals alone, so a write to a closed socket must not raise one on this thread.
  private func blockSIGPIPE() {
    guard lastThread != pthread_self() else { return }
    lastThread = pthread_self()
    var signals = sigset_t()
    sigemptyset(&signals)
    sigaddset(&signals, SIGPIPE)
    pthread_sigmask(SIG_BLOCK, &signals, nil)
  }

  /// Returns when there is something to do, with the seconds that it has waited.
  private func waitForWork(atMost milliseconds: Int32) -> TimeInterval {
    let start = Instant.now
    let polls = milliseconds > 0 && polling.isWorthwhile(transfers: active.count + (channels.isEmpty ? 0 : 1))
    var isReady = false
    while polls, !isReady, .now < start + PollingPolicy.duration {
      let hasEvents = multi.poller?.wait(milliseconds: 0) ?? false
      isReady = hasEvents || inbox.isWoken
    }
    if !isReady {
      let deadline = min(nextDeadline, channels.nextDeadline)
      inbox.sleep {
        multi.poller?.wait(milliseconds: $0 ? min(milliseconds, deadline.millisecondsFromNow) : 0)
      }
    }
    let waited = Instant.now - start
    polling.note(wait: waited, polled: polls)
    return waited
  }

  private func runCommands(closing: Bool = false) {
    inbox.take(into: &batch, closing: closing)
    for command in batch {
      switch command {
      case .start(let transfer, let completion):
        if transfer.begin(completion) { lanes.add(transfer) }
      case .cancel(let transfer):
        if !transfer.latest.hasOutlivedCaller { end(transfer.latest, with: CancellationError()) }
      case .cancelAnsweredUploads(let client):
        for transfer in active where transfer.hasOutlivedCaller && transfer.request.call?.client.id == client
        {
          end(transfer, with: CancellationError())
        }
      case .abort(let transfer, let error): end(transfer, with: error)
      case .read(let first, let reader):
        let transfer = first.latest
        resume(transfer) { transfer.read(for: reader) }
      case .write(let transfer, let chunk, let writer):
        resume(transfer) { transfer.write(chunk, from: writer) }
      case .multiplex(let origin): lanes.allowMultiplexing(to: origin)
      case .streamOpened(let transfer): setAside(transfer)
      case .hold: holds += 1
      case .endHold: holds -= 1
      case .startChannel(let channel, let handler, let unread):
        channel.start(handler, unread: unread)
        channels.serve(channel)
      case .serveChannel(let channel):
        channel.isScheduled.store(false, ordering: .sequentiallyConsistent)
        channels.serve(channel)
      case .closeChannel(let channel): channels.close(channel)
      case .watch(let transfer): nextDeadline = min(nextDeadline, transfer.deadline)
      case .report(let query): query.answer(activity(of: query.client))
      case .stop: isStopping = true
      }
    }
    batch.removeAll(keepingCapacity: true)
  }

  private func activity(of client: UUID) -> Activity {
    admit()
    var activity = Activity(connections: multi.sockets.counts)
    for transfer in active where transfer.request.call?.client.id == client {
      activity.exchanges.append((transfer.origin, transfer.request.call))
    }
    for channel in channels.all {
      if let owner = channel.owner, owner.client == client {
        activity.exchanges.append((owner.origin, channel.call))
      }
    }
    return activity
  }

  private func resume(_ transfer: Transfer, after change: () -> Void) {
    change()
    if let failure = transfer.unpause() { end(transfer, with: failure) }
    nextDeadline = min(nextDeadline, transfer.deadline)
  }

  /// Where HTTP/2 is asked for, libcurl limits a host's connections itself, and would queue what needs another.
  private func setAside(_ transfer: Transfer) {
    if !settings.asksForHTTP2 || transfer.parser.head?.isMultiplexed ?? false { lanes.setAside(transfer) }
  }

  private func admit() {
    while holds == 0, let transfer = lanes.next() {
      if let call = transfer.request.call, call.isBeingCancelled {
        end(transfer, with: CancellationError())
      }
      // One that was cancelled while it waited is dropped here, which spares searching the queue for it.
      guard !transfer.hasEnded else {
        lanes.release(transfer)
        continue
      }
      active.insert(transfer)
      transfer.startClock(connectTimeout: settings.connectTimeout)
      nextDeadline = min(nextDeadline, transfer.deadline)
      if !waitsForHandshake(transfer) { attach(transfer) }
    }
  }

  /// Whether HTTP/2 is on offer shows only after a handshake. Without this wait a burst of requests would
  /// open a connection each, and libcurl's own PIPEWAIT can hold them for a whole slow reply.
  private func waitsForHandshake(_ transfer: Transfer) -> Bool {
    guard settings.offersHTTP2(to: transfer.origin) else { return false }
    let destination = Destination(origin: transfer.origin, isStream: transfer.isStream)
    guard handshakes[destination] != nil else {
      handshakes[destination] = (transfer, [])
      return false
    }
    handshakes[destination]?.waiting.append(transfer)
    return true
  }

  private func endHandshakeWaits() {
    guard !handshakes.isEmpty, holds == 0 else { return }
    for (destination, handshake) in handshakes where handshake.first.hasConnected || handshake.first.hasEnded
    {
      handshakes[destination] = nil
      for transfer in handshake.waiting where !transfer.hasEnded {
        if handshake.first.hasConnected { transfer.noteHandshake(of: handshake.first) }
        attach(transfer)
      }
    }
  }

  private func attach(_ transfer: Transfer) {
    transfer.isKnownToMultiplex = lanes.isMultiplexed(for: transfer)
    transfer.mayBeQueued = transfer.isKnownToMultiplex
    do {
      let isCrowded = transfer.bufferLimit == nil && lanes.isCrowded(for: transfer)
      let usesStreamPool = isCrowded || (transfer.isStream && settings.asksForHTTP2)
      try transfer.attach(to: multi, settings: settings, usingStreamPool: usesStreamPool)
    } catch {
      end(transfer, with: error)
    }
  }

  private func end(_ transfer: Transfer, with failure: (any Error)?) {
    if let stale = failure as? StaleConnection, let successor = transfer.makeSuccessor(after: stale) {
      if let connection = transfer.expiredConnection { multi.retired.retire(connection, of: transfer.origin) }
      lanes.add(successor, atFront: true)
    }
    if let easy = transfer.end(with: failure, on: multi), let channel = transfer.channel {
      channels.open(channel, with: easy, for: transfer.request)
    }
    if active.remove(transfer) != nil { lanes.release(transfer) }
    multi.retired.forgetClosed()
  }

  private func checkForEarlyReply(to transfer: Transfer) {
    switch transfer.checkForEarlyReply() {
    case .pending: break
    case .answered: setAside(transfer)
    case .ended(let failure): end(transfer, with: failure)
    }
  }

  private func enforceDeadlines() {
    let now = Instant.now
    // So late a wake-up means that the process was stopped, and its servers have been waiting for it.
    if now - nextDeadline > Self.longestLateness {
      for transfer in active { transfer.extendDeadline(toAtLeast: 2) }
    }
    for transfer in active.filter({ $0.nextReplyCheck <= now }) { checkForEarlyReply(to: transfer) }
    // A reply that is waiting in its socket must not time out. The last wait may have been interrupted before it
    // saw any, and one wait reports only so many.
    for _ in 0...active.count / 128 where active.contains(where: { $0.expiry <= now }) {
      multi.poller?.wait(milliseconds: 0)
      performAndFinish()
    }
    for transfer in active.filter({ $0.expiry <= now }) {
      if transfer.mayBeQueued { transfer.noteProgress(isReply: false) }
      transfer.noteBytesLeavingSocket()
      guard transfer.expiry <= now else { continue }
      if let connection = transfer.connection, connection.transfers.count > 1,
        connection.isSilent(for: transfer.secondsSinceProgress)
      {
        multi.retired.retire(connection, of: transfer.origin)
      }
      end(transfer, with: transfer.timeoutError)
    }
    nextDeadline = active.lazy.map(\.deadline).min() ?? .never
  }
}
