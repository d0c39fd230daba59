// swift-tools-version: 6.2
import PackageDescription

let package = Package(
  name: "Malibu",
  platforms: [.macOS(.v15)],
  products: [
    .library(name: "Malibu", targets: ["Malibu"]),
    .library(name: "MalibuPostgres", targets: ["MalibuPostgres"]),
    .library(name: "MalibuPromise", targets: ["MalibuPromise"]),
    .library(name: "MalibuTesting", targets: ["MalibuTesting"]),
    .executable(name: "malibu-outbox", targets: ["OutboxTool"]),
  ],
  targets: [
    // The library. Each module imports only those above it.
    .systemLibrary(name: "CMalibuCrypto", providers: [.apt(["libssl-dev"])]),
    .systemLibrary(name: "CMalibuCurl", providers: [.apt(["libcurl4-openssl-dev"])]),
    .systemLibrary(name: "CMalibuPSL", providers: [.apt(["libpsl-dev"])]),
    .systemLibrary(name: "CMalibuPostgres", providers: [.apt(["libpq-dev"])]),
    .systemLibrary(name: "CMalibuSQLite", providers: [.apt(["libsqlite3-dev"])]),
    .systemLibrary(name: "CMalibuZlib", providers: [.apt(["zlib1g-dev"])]),
    .target(name: "CMalibuJSON", publicHeadersPath: ".", linkerSettings: [.linkedLibrary("simdjson")]),
    .target(name: "MalibuPromise"),
    .target(name: "MalibuCore", dependencies: ["MalibuPromise", "CMalibuCrypto", "CMalibuJSON"]),
    .target(name: "MalibuStorage", dependencies: ["MalibuCore", "CMalibuSQLite", "CMalibuZlib"]),
    .target(name: "MalibuCurl", dependencies: ["MalibuCore", "CMalibuCrypto", "CMalibuCurl", "CMalibuZlib"]),
    .target(name: "MalibuOutbox", dependencies: ["MalibuStorage"]),
    .target(
      name: "Malibu",
      dependencies: ["CMalibuPSL", "CMalibuZlib", "MalibuCore", "MalibuCurl", "MalibuOutbox"]),
    .target(name: "MalibuPostgres", dependencies: ["CMalibuPostgres", "Malibu", "MalibuStorage"]),
    .target(name: "MalibuTesting", dependencies: ["Malibu", "MalibuStorage"]),

    // The malibu-outbox program, and the format of its exports.
    .target(name: "OutboxExport", dependencies: ["CMalibuZlib", "Malibu"]),
    .executableTarget(name: "OutboxTool", dependencies: ["MalibuPostgres", "MalibuStorage", "OutboxExport"]),

    // Examples and benchmarks.
    .executableTarget(
      name: "Demo", dependencies: ["Malibu", "MalibuTesting"], path: "Sources/Examples/Demo"),
    .executableTarget(name: "Search", dependencies: ["Malibu"], path: "Sources/Examples/Search"),
    .executableTarget(name: "Notes", dependencies: ["Malibu"], path: "Sources/Examples/Notes"),
    .executableTarget(
      name: "NotesServer", dependencies: ["MalibuTesting"], path: "Sources/Examples/NotesServer"),
    .executableTarget(
      name: "Webhooks", dependencies: ["CMalibuCrypto", "MalibuPostgres", "PostgresSupport"],
      path: "Sources/Examples/Webhooks"),
    .target(
      name: "CBareCurl", path: "Sources/Benchmarks/CBareCurl", linkerSettings: [.linkedLibrary("curl")]),
    .target(
      name: "CBareWebSocket", path: "Sources/Benchmarks/CBareWebSocket",
      linkerSettings: [.linkedLibrary("crypto")]),
    .target(name: "CAllocations", path: "Sources/Benchmarks/CAllocations"),
    .executableTarget(
      name: "Benchmarks",
      dependencies: [
        "CAllocations", "CBareCurl", "CBareWebSocket", "Malibu", "PostgresSupport", "TestSupport",
      ],
      exclude: ["CAllocations", "CBareCurl", "CBareWebSocket"]),

    // What the tests share, and the programs that they start.
    .target(name: "TestSupport", dependencies: ["MalibuTesting"], path: "Tests/TestSupport"),
    .target(
      name: "PostgresSupport", dependencies: ["MalibuPostgres", "TestSupport"], path: "Tests/PostgresSupport"),
    .target(
      name: "ParserChecks", dependencies: ["MalibuPostgres", "OutboxExport", "TestSupport"],
      path: "Tests/ParserChecks"),
    .executableTarget(name: "Fuzz", dependencies: ["ParserChecks"], path: "Tests/Fuzz"),
    .executableTarget(name: "Soak", dependencies: ["TestSupport"], path: "Tests/Soak"),
    .executableTarget(name: "Autobahn", dependencies: ["TestSupport"], path: "Tests/Autobahn"),
    .executableTarget(name: "Probe", dependencies: ["Malibu"], path: "Tests/Probe"),
    .executableTarget(name: "FleetWorker", dependencies: ["MalibuPostgres"], path: "Tests/FleetWorker"),

    .testTarget(name: "MalibuPromiseTests", dependencies: ["MalibuPromise"]),
    .testTarget(
      name: "MalibuTests", dependencies: ["Malibu", "MalibuPostgres", "ParserChecks", "TestSupport"]),
    .testTarget(name: "MalibuPostgresTests", dependencies: ["PostgresSupport"]),
    .testTarget(name: "MalibuTestingTests", dependencies: ["MalibuTesting", "TestSupport"]),
    .testTarget(name: "OutboxToolTests", dependencies: ["MalibuStorage", "OutboxExport", "PostgresSupport"]),
    .testTarget(name: "SearchTests", dependencies: ["Search"]),
    .testTarget(name: "NotesTests", dependencies: ["Notes"]),
    .testTarget(name: "WebhooksTests", dependencies: ["PostgresSupport", "Webhooks"]),
    .testTarget(name: "DocsTests", dependencies: ["TestSupport"], exclude: ["SampleContext.swift"]),
    .testTarget(name: "TestSupportTests", dependencies: ["TestSupport"]),
  ],
  swiftLanguageModes: [.v6],
  cxxLanguageStandard: .cxx17
)
