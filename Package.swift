// swift-tools-version: 6.0
import PackageDescription

let package: Package = Package(
  name: "Malibu",
  platforms: [.macOS(.v15)],
  products: [
    .library(name: "MalibuPromise", targets: ["MalibuPromise"])
  ],
  targets: [
    .target(name: "MalibuPromise")
  ],
  swiftLanguageModes: [.v6]
)
