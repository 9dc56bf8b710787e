-- The key repository as a SQLite file.

-- name: schema#
-- SQLite leaves stray copies of a row that it moves between pages, whatever secure_delete says. Rows of
-- `slots` never move: they are only appended, and overwritten by a value of the same length.
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS slots (slot INTEGER PRIMARY KEY, ciphertext BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS keys (digest BLOB PRIMARY KEY, owner TEXT, kek_id TEXT, slot INTEGER) WITHOUT ROWID;
CREATE TRIGGER IF NOT EXISTS markers_never_change BEFORE UPDATE ON keys WHEN old.kek_id IS NULL
BEGIN SELECT raise(ABORT, 'a destroyed key stays destroyed'); END;
CREATE TRIGGER IF NOT EXISTS rows_stay BEFORE DELETE ON keys
BEGIN SELECT raise(ABORT, 'a key is destroyed, never deleted'); END;
PRAGMA application_id = 1095063883;
COMMIT;

-- name: identify
SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id;

-- name: get
SELECT digest, kek_id, ciphertext FROM keys LEFT JOIN slots USING (slot) WHERE digest = ?1;

-- name: add_slot!
INSERT INTO slots (ciphertext) VALUES (?1);

-- name: add!
INSERT INTO keys (digest, owner, kek_id, slot) VALUES (?1, ?2, ?3, ?4);

-- name: overwrite_slot!
UPDATE slots SET ciphertext = coalesce(?2, zeroblob(length(ciphertext)))
 WHERE slot = (SELECT slot FROM keys WHERE digest = ?1);

-- name: move!
UPDATE keys SET kek_id = ?2, slot = coalesce(?3, slot) WHERE digest = ?1;

-- name: mark!
INSERT INTO keys (digest) VALUES (?1)
    ON CONFLICT (digest) DO UPDATE SET owner = NULL, kek_id = NULL, slot = NULL WHERE kek_id IS NOT NULL;

-- name: not_under
SELECT owner, kek_id, ciphertext FROM keys JOIN slots USING (slot)
 WHERE kek_id <> ?1 AND digest > ?2 ORDER BY digest LIMIT ?3;
