import MalibuStorage

extension Schema {
  /// The formats of ``SQLiteRequestStore``, which docs/offline-format.md describes.
  static let offlineStore = Schema(
    name: "offline store", survivesPowerLoss: true, migrations: [offlineFormat1, offlineFormat2])

  /// The same store for a reader that must leave format 1 as it is. It sees that through temporary views.
  static let unmigratedOfflineStore: Schema = offlineStore.withoutMigrating(views: [
    1: """
    CREATE TEMP VIEW entries AS SELECT id, state, attempts, size, reply FROM requests;
    CREATE TEMP VIEW contents AS SELECT id, content FROM requests;
    CREATE TEMP VIEW tags AS SELECT state, 'lane//' AS tag, id FROM requests;
    CREATE TEMP VIEW totals AS
      SELECT pending, entries, bytes, (SELECT max(id) FROM requests) AS last_id FROM main.totals;
    """
  ])

  private static let offlineFormat1: String = """
    CREATE TABLE requests (
      id INTEGER PRIMARY KEY, state TEXT NOT NULL, attempts INTEGER NOT NULL, size INTEGER NOT NULL,
      content BLOB NOT NULL, reply BLOB);
    CREATE INDEX requests_by_state ON requests (state, id);
    CREATE TABLE totals (pending INTEGER NOT NULL, entries INTEGER NOT NULL, bytes INTEGER NOT NULL);
    INSERT INTO totals VALUES (0, 0, 0);
    CREATE TRIGGER count_insert AFTER INSERT ON requests BEGIN
      UPDATE totals SET pending = pending + (new.state = 'pending'), entries = entries + 1,
        bytes = bytes + new.size;
    END;
    CREATE TRIGGER count_update AFTER UPDATE ON requests BEGIN
      UPDATE totals SET pending = pending + (new.state = 'pending') - (old.state = 'pending'),
        bytes = bytes + new.size - old.size;
    END;
    CREATE TRIGGER count_delete AFTER DELETE ON requests BEGIN
      UPDATE totals SET pending = pending - (old.state = 'pending'), entries = entries - 1,
        bytes = bytes - old.size;
    END;
    """

  /// SQLite rewrites a whole row to change one column, so what a try changes moves out of the row with the body.
  /// The old table keeps the bodies, and its other columns unused: copying it could need gigabytes of free space.
  private static let offlineFormat2: String = """
    DROP TRIGGER count_insert;
    DROP TRIGGER count_update;
    DROP TRIGGER count_delete;
    DROP INDEX requests_by_state;
    ALTER TABLE requests RENAME TO contents;
    CREATE TABLE entries (
      id INTEGER PRIMARY KEY, state TEXT NOT NULL, attempts INTEGER NOT NULL, size INTEGER NOT NULL, reply BLOB);
    INSERT INTO entries SELECT id, state, attempts, size, reply FROM contents;
    CREATE INDEX entries_by_state ON entries (state, id);
    CREATE TABLE tags (
      state TEXT NOT NULL, tag TEXT NOT NULL, id INTEGER NOT NULL, PRIMARY KEY (state, tag, id)) WITHOUT ROWID;
    INSERT INTO tags SELECT state, 'lane//', id FROM entries;
    CREATE INDEX tags_by_id ON tags (id);
    ALTER TABLE totals ADD COLUMN last_id INTEGER NOT NULL DEFAULT 0;
    UPDATE totals SET last_id = coalesce((SELECT max(id) FROM entries), 0);
    CREATE TRIGGER entry_insert AFTER INSERT ON entries BEGIN
      UPDATE totals SET pending = pending + (new.state = 'pending'), entries = entries + 1,
        bytes = bytes + new.size, last_id = max(last_id, new.id);
    END;
    CREATE TRIGGER entry_update AFTER UPDATE OF state, size ON entries BEGIN
      UPDATE totals SET pending = pending + (new.state = 'pending') - (old.state = 'pending'),
        bytes = bytes + new.size - old.size;
      UPDATE tags SET state = new.state WHERE id = new.id;
    END;
    CREATE TRIGGER entry_delete AFTER DELETE ON entries BEGIN
      UPDATE totals SET pending = pending - (old.state = 'pending'), entries = entries - 1,
        bytes = bytes - old.size;
      DELETE FROM contents WHERE id = old.id;
      DELETE FROM tags WHERE id = old.id;
    END;
    """
}
