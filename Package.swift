// swift-tools-version: 6.0
import PackageDescription

let package: Package = Package(
  name: "Malibu",
  platforms: [.macOS(.v15)],
  products: [
    .library(name: "MalibuPromise", targets: ["MalibuPromise"]),
    .library(name: "MalibuTesting", targets: ["MalibuTesting"]),
  ],
  targets: [
    .target(name: "MalibuPromise"),
    .testTarget(name: "MalibuPromiseTests", dependencies: ["MalibuPromise"]),
    .target(name: "MalibuTesting", dependencies: ["MalibuPromise"]),
    .testTarget(name: "MalibuTestingTests", dependencies: ["MalibuTesting"]),
    .target(name: "TestSupport", dependencies: ["MalibuTesting"], path: "Tests/TestSupport"),
    .testTarget(name: "TestSupportTests", dependencies: ["TestSupport"]),
  ],
  swiftLanguageModes: [.v6]
)
