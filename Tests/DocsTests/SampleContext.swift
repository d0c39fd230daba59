// What the samples in the manual take for granted. It is not part of the target: SampleTests compiles it before them.
import Foundation
import Malibu
import MalibuTesting

enum Library: RequestConvertible {
  case books
  case book(id: Int)
  case add(title: String)

  var request: Request { .get("books") }
}

struct Book: Decodable { let title: String }
struct Author: Decodable { let id: Int }
struct EmptyOrder: Error {}
struct HasReceipt: Validating { func validate(_ response: Response) {} }

struct Profile: TypedRequestConvertible {
  typealias Value = Author
  var request: Request { .get("me") }
}

let api = Networking<Library>()
let settings = SessionConfiguration.default
let token = ""
let secret = ""
let folder = URL(fileURLWithPath: ".")
let tokenFile = folder
let caFile = folder
let certificate = folder
let key = folder

func loadCount() async throws -> Int { 0 }
func loadRows() -> Promise<[String]> { Promise() }
func download() async throws -> Data { Data() }
