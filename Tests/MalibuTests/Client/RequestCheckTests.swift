import Foundation
import Malibu
import MalibuTesting
import TestSupport
import Testing

@Suite struct RequestCheckTests {
  private struct Refusal: Error, Equatable, Validating {
    var size = 0
    func validate(_ response: Response) throws { throw Refusal(size: response.data.count) }
  }

  @Test(arguments: [StorePolicy.unspecified, .offline, .durable])
  func aFailingPreconditionSendsAndStoresNothing(policy: StorePolicy) async throws {
    let rig = try OfflineRig()
    let server = try rig.serve()
    var request = Request.post("a", storePolicy: policy)
    request.preconditions = [{ _ in throw Refusal() }]
    await #expect(throws: Refusal()) { try await rig.api.request(request).timeout(60).value }
    try await rig.replay()
    #expect(try rig.pending.isEmpty && server.requests.isEmpty)
  }

  @Test(arguments: [StorePolicy.unspecified, .offline, .durable])
  func aValidatorSeesTheBodyAndItsErrorComesThrough(policy: StorePolicy) async throws {
    let rig = try OfflineRig()
    let server = try rig.serve { _ in .generated(count: 300_000) }
    var request = Request.post("a", storePolicy: policy)
    request.validators = [Refusal()]
    await #expect(throws: Refusal(size: 300_000)) { try await rig.api.request(request).timeout(60).value }
    try await rig.replay()
    #expect(try rig.pending.isEmpty && server.requests.count == 1)
  }
}
