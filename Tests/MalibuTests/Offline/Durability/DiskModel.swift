import Foundation
import Malibu
import TestSupport

/// Follows the file operations that Tests/DiskShim has recorded, and gives what a power cut could leave of them.
///
/// It assumes only what POSIX promises: a flush keeps the bytes of one file, or the names in one folder.
struct DiskModel {
  struct Operation {
    enum Kind: String {
      case create, mkdir, remove, write, resize, flush, print, send
    }

    let kind: Kind
    let inode: Int
    /// An offset or a size.
    let number: Int
    let bytes: Data

    var text: String { String(decoding: bytes, as: UTF8.self) }
  }

  private enum Change {
    case write(Data, at: Int)
    case resize(Int)
    case name(String, node: Int?)
  }

  private struct Contents {
    var bytes = Data()
    var names: [String: Int] = [:]

    mutating func apply(_ change: Change) {
      switch change {
      case .write(let data, let offset):
        if bytes.count < offset + data.count { apply(.resize(offset + data.count)) }
        bytes.replaceSubrange(offset..<offset + data.count, with: data)
      case .resize(let size):
        if size > bytes.count { bytes.append(Data(count: size - bytes.count)) } else { bytes.count = size }
      case .name(let name, let node): names[name] = node
      }
    }
  }

  private struct Node {
    let path: String
    let isFolder: Bool
    var flushed = Contents()
    var unflushed: [Change] = []
  }

  private static let sector: Int = 512

  private var nodes: [Node] = [Node(path: "", isFolder: true)]
  private var nodesByPath: [String: Int] = ["": 0]
  private var nodesByInode: [Int: Int] = [:]
  /// Whether a flush of the file or folder at a path has any effect.
  private let honoursFlush: (_ path: String, _ isFolder: Bool) -> Bool

  init(honoursFlush: @escaping (String, Bool) -> Bool = { _, _ in true }) { self.honoursFlush = honoursFlush }

  static func operations(in log: URL) throws -> [Operation] {
    var rest = try Data(contentsOf: log)[...]
    var operations = [Operation]()
    while let end = rest.firstIndex(of: 0x0A) {
      let fields = String(decoding: rest[..<end], as: UTF8.self).split(separator: " ")
      let numbers = fields.compactMap { Int($0) }
      guard numbers.count == 3, let kind = Operation.Kind(rawValue: String(fields[0])) else {
        throw SetUpError("The disk's log has the line \(fields).")
      }
      let bytes = Data(rest[(end + 1)...].prefix(numbers[2]))
      operations.append(Operation(kind: kind, inode: numbers[0], number: numbers[1], bytes: bytes))
      rest = rest[(end + 1 + bytes.count)...]
    }
    return operations
  }

  /// The files below a real folder, by their paths.
  static func files(in folder: URL) throws -> [String: Data] {
    var files: [String: Data] = [:]
    for path in try FileManager.default.subpathsOfDirectory(atPath: folder.path) {
      let url = folder.appendingPathComponent(path)
      if try OfflineRig.status(of: url).isFile { files[path] = try Data(contentsOf: url) }
    }
    return files
  }

  mutating func apply(_ operation: Operation) {
    // The root is the only node that the process has not created.
    let index = nodesByInode[operation.inode] ?? 0
    switch operation.kind {
    case .create, .mkdir:
      nodesByInode[operation.inode] = nodes.count
      nodesByPath[operation.text] = nodes.count
      name(operation.text, node: nodes.count)
      nodes.append(Node(path: operation.text, isFolder: operation.kind == .mkdir))
    case .remove: name(operation.text, node: nil)
    case .write: nodes[index].unflushed.append(.write(operation.bytes, at: operation.number))
    case .resize: nodes[index].unflushed.append(.resize(operation.number))
    case .flush:
      guard honoursFlush(nodes[index].path, nodes[index].isFolder) else { return }
      for change in nodes[index].unflushed { nodes[index].flushed.apply(change) }
      nodes[index].unflushed = []
    case .print, .send: break
    }
  }

  /// Creates the disk at `url`. Each change that was not flushed survives with this chance, and may be torn.
  func write(to url: URL, survival: Double, using random: inout SeededGenerator, node: Int = 0) throws {
    var contents = nodes[node].flushed
    for change in nodes[node].unflushed where Double.random(in: 0..<1, using: &random) < survival {
      if case .write(let data, let offset) = change, Double.random(in: 0..<1, using: &random) >= survival {
        let end = (offset + Int.random(in: 0...data.count, using: &random)) / Self.sector * Self.sector
        contents.apply(.write(data.prefix(max(0, end - offset)), at: offset))
      } else {
        contents.apply(change)
      }
    }
    guard nodes[node].isFolder else { return try contents.bytes.write(to: url) }
    try FileManager.default.createDirectory(at: url, withIntermediateDirectories: false)
    for (name, child) in contents.names.sorted(by: { $0.value < $1.value }) {
      try write(to: url.appendingPathComponent(name), survival: survival, using: &random, node: child)
    }
  }

  private mutating func name(_ path: String, node: Int?) {
    let parts = path.split(separator: "/")
    let parent = nodesByPath[parts.dropLast().map { "/" + $0 }.joined()] ?? 0
    nodes[parent].unflushed.append(.name(String(parts.last ?? ""), node: node))
  }
}
