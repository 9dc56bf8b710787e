CREATE TABLE keyed_runs (
    scope INTEGER NOT NULL REFERENCES scopes,
    key TEXT NOT NULL,
    version INTEGER NOT NULL,
    run_id TEXT NOT NULL,
    task_id TEXT NOT NULL,
    subject TEXT,
    deadline_at INTEGER NOT NULL,
    state TEXT,  -- Null once the run is finalized.
    holdout REAL NOT NULL DEFAULT 0,
    UNIQUE (scope, key)
);
CREATE INDEX keyed_runs_open ON keyed_runs (scope, key, deadline_at) WHERE state IS NOT NULL;
