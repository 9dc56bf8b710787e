-- Recurring failures. A key is the digest of a tool's name and an error class.

CREATE TABLE failures (
    scope INTEGER NOT NULL,
    key TEXT NOT NULL,
    runs INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    fixed_runs INTEGER NOT NULL,
    solving_runs INTEGER NOT NULL,
    PRIMARY KEY (scope, key)
) WITHOUT ROWID;
CREATE INDEX failures_by_rank ON failures (scope, solving_runs > 0, -runs, key);

CREATE TABLE occurrences (
    record INTEGER NOT NULL REFERENCES records,
    key TEXT NOT NULL,
    scope INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    fixed INTEGER NOT NULL,
    solving INTEGER NOT NULL,  -- Fixed, in a record of an eligible status.
    confidence REAL NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (record, key)
) WITHOUT ROWID;
CREATE INDEX occurrences_by_standing ON occurrences (scope, key, solving, confidence, created_at);

CREATE TRIGGER count_occurrence AFTER INSERT ON occurrences BEGIN
    INSERT INTO failures VALUES (new.scope, new.key, 1, new.calls, new.fixed, new.solving)
    ON CONFLICT (scope, key) DO UPDATE
       SET runs = runs + 1, calls = calls + new.calls, fixed_runs = fixed_runs + new.fixed,
           solving_runs = solving_runs + new.solving;
END;

CREATE TRIGGER recount_occurrence AFTER UPDATE ON occurrences WHEN new.solving <> old.solving BEGIN
    UPDATE failures SET solving_runs = solving_runs + new.solving - old.solving WHERE scope = new.scope AND key = new.key;
END;

CREATE TRIGGER uncount_occurrence AFTER DELETE ON occurrences BEGIN
    UPDATE failures
       SET runs = runs - 1, calls = calls - old.calls, fixed_runs = fixed_runs - old.fixed,
           solving_runs = solving_runs - old.solving
     WHERE scope = old.scope AND key = old.key;
    DELETE FROM failures WHERE scope = old.scope AND key = old.key AND runs = 0;
END;

CREATE TRIGGER occurrences_follow AFTER UPDATE OF status, reuse_confidence ON records BEGIN
    DELETE FROM occurrences WHERE record = new.record AND new.status = 'Deleted';
    UPDATE occurrences
       SET solving = fixed AND new.status IN ('Validated', 'Reinforced'), confidence = new.reuse_confidence
     WHERE record = new.record;
END;
