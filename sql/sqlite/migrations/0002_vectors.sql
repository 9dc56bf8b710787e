CREATE TABLE vectors (
    record INTEGER PRIMARY KEY REFERENCES records,
    scope INTEGER NOT NULL REFERENCES scopes,
    model_id TEXT NOT NULL,
    dimension INTEGER NOT NULL,
    content_hash TEXT NOT NULL,
    source_revision INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    vector BLOB NOT NULL CHECK (length(vector) = 4 * dimension)  -- Little-endian 32-bit floats.
);
CREATE INDEX vectors_by_model ON vectors (scope, model_id, dimension);

-- The latest records whose vector or eligibility changed, from which each process updates what it holds in
-- memory. The stamp tells a version from its namesake in a file that was restored or made anew.
CREATE TABLE vector_changes (
    scope INTEGER NOT NULL,
    version INTEGER NOT NULL,
    stamp INTEGER NOT NULL,
    record INTEGER NOT NULL,
    PRIMARY KEY (scope, version)
) WITHOUT ROWID;

-- A procedure: inserting here logs one change.
CREATE VIEW vector_changed (scope, record) AS SELECT NULL, NULL WHERE false;
CREATE TRIGGER vector_logged INSTEAD OF INSERT ON vector_changed BEGIN
    INSERT INTO vector_changes (scope, version, stamp, record)
    SELECT new.scope, coalesce(max(version), 0) + 1, random(), new.record
      FROM vector_changes WHERE scope = new.scope;
    DELETE FROM vector_changes
     WHERE scope = new.scope
       AND version <= (SELECT max(version) FROM vector_changes WHERE scope = new.scope) - 4096;
END;

CREATE TRIGGER vector_added AFTER INSERT ON vectors BEGIN
    INSERT INTO vector_changed VALUES (new.scope, new.record);
END;
CREATE TRIGGER vector_replaced AFTER UPDATE ON vectors BEGIN
    INSERT INTO vector_changed VALUES (new.scope, new.record);
END;
CREATE TRIGGER vector_removed AFTER DELETE ON vectors BEGIN
    INSERT INTO vector_changed VALUES (old.scope, old.record);
END;
CREATE TRIGGER vector_admitted AFTER INSERT ON copies BEGIN
    INSERT INTO vector_changed SELECT scope, record FROM vectors WHERE record = new.record;
END;
CREATE TRIGGER vector_withdrawn AFTER DELETE ON copies BEGIN
    INSERT INTO vector_changed SELECT scope, record FROM vectors WHERE record = old.record;
END;
