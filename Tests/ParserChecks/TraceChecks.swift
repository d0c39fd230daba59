import Foundation
import Malibu

extension ParserCheck {
  static let traceparents = ParserCheck(
    "traceparents",
    samples: [
      "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01\na=b, c=d",
      "7f-1af7651916cd43dd8448eb211c80319c-17ad6b7169203331-ff-later",
    ]
  ) { data in
    let (parent, state) = data.text.cut(at: "\n")
    guard let trace = TraceContext(traceparent: parent, tracestate: state) else { return false }
    try require(
      TraceContext(traceparent: trace.traceparent, tracestate: trace.tracestate) == trace,
      "a trace reads back as it is written")
    try require(
      trace.traceparent.utf8.count == 55 && trace.tracestate?.isFieldValue != false,
      "both headers can be sent")
    return true
  }
}
