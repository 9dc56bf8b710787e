ALTER TABLE records ADD COLUMN subject TEXT;  -- A digest.
CREATE INDEX records_by_subject ON records (subject) WHERE subject IS NOT NULL;
CREATE INDEX keyed_runs_by_run ON keyed_runs (run_id);
CREATE INDEX keyed_runs_by_subject ON keyed_runs (scope, subject) WHERE subject IS NOT NULL;
CREATE INDEX keyed_runs_by_age ON keyed_runs (scope, deadline_at) WHERE state IS NULL;
CREATE INDEX trial_runs_by_age ON trial_runs (scope, deadline_at);

-- A run of one of these subjects that began no later than its erasure may write nothing.
CREATE TABLE erased_subjects (
    subject TEXT NOT NULL,  -- A digest.
    scope INTEGER NOT NULL REFERENCES scopes,
    subtree INTEGER NOT NULL,
    erased_at INTEGER NOT NULL,
    PRIMARY KEY (subject, scope, subtree, erased_at)
) WITHOUT ROWID;

-- Erased bytes may lie in free space or in the log while the first count is ahead of the second.
CREATE TABLE scrubbing (erasures INTEGER NOT NULL, scrubbed INTEGER NOT NULL);
INSERT INTO scrubbing VALUES (0, 0);
