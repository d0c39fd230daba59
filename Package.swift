// swift-tools-version: 6.0
import PackageDescription

let package: Package = Package(
  name: "Malibu",
  platforms: [.macOS(.v15)],
  products: [
    .library(name: "Malibu", targets: ["Malibu"]),
    .library(name: "MalibuPromise", targets: ["MalibuPromise"]),
    .library(name: "MalibuTesting", targets: ["MalibuTesting"]),
  ],
  targets: [
    .target(name: "MalibuPromise"),
    .executableTarget(name: "OutboxProbe", dependencies: ["Malibu"], path: "Tests/OutboxProbe"),
    .executableTarget(name: "TransferProbe", dependencies: ["Malibu"], path: "Tests/TransferProbe"),
    .executableTarget(name: "CacheProbe", dependencies: ["Malibu"], path: "Tests/CacheProbe"),
    .testTarget(name: "MalibuPromiseTests", dependencies: ["MalibuPromise"]),
    .systemLibrary(name: "CMalibuCurl", providers: [.apt(["libcurl4-openssl-dev"])]),
    .systemLibrary(name: "CMalibuSQLite", providers: [.apt(["libsqlite3-dev"])]),
    .systemLibrary(name: "CMalibuZlib", providers: [.apt(["zlib1g-dev"])]),
    .target(name: "MalibuCore", dependencies: ["MalibuPromise"]),
    .target(name: "MalibuStorage", dependencies: ["MalibuCore", "CMalibuSQLite", "CMalibuZlib"]),
    .target(name: "MalibuCurl", dependencies: ["MalibuCore", "CMalibuCurl", "CMalibuZlib"]),
    .target(name: "Malibu", dependencies: ["MalibuCore", "MalibuCurl", "MalibuStorage"]),
    .testTarget(name: "MalibuTests", dependencies: ["Malibu", "TestSupport"]),
    .executableTarget(name: "ResourceProbe", dependencies: ["Malibu"], path: "Tests/ResourceProbe"),
    .target(name: "MalibuTesting", dependencies: ["Malibu"]),
    .testTarget(name: "MalibuTestingTests", dependencies: ["Malibu", "MalibuTesting", "TestSupport"]),
    .target(name: "TestSupport", dependencies: ["MalibuTesting"], path: "Tests/TestSupport"),
    .testTarget(name: "TestSupportTests", dependencies: ["TestSupport"]),
    .executableTarget(
      name: "Demo", dependencies: ["Malibu", "MalibuTesting"], path: "Sources/Examples/Demo"),
    .executableTarget(name: "Search", dependencies: ["Malibu"], path: "Sources/Examples/Search"),
    .testTarget(name: "SearchTests", dependencies: ["Search"]),
    .executableTarget(
      name: "Benchmarks", dependencies: ["CBareCurl", "Malibu", "TestSupport"], exclude: ["CBareCurl"]),
    .target(
      name: "CBareCurl", path: "Sources/Benchmarks/CBareCurl", linkerSettings: [.linkedLibrary("curl")]),
  ],
  swiftLanguageModes: [.v6]
)
