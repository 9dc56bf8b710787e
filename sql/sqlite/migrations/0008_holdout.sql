-- The first two tables are the contract's.
CREATE TABLE holdout_assignments (
    scope INTEGER NOT NULL REFERENCES scopes,
    run_id TEXT NOT NULL,
    experience_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    arm TEXT NOT NULL CHECK (arm IN ('Treatment', 'Holdout')),
    assigned_at INTEGER NOT NULL,
    PRIMARY KEY (scope, run_id, experience_id)
) WITHOUT ROWID;
CREATE INDEX holdout_assignments_by_record ON holdout_assignments (experience_id);

CREATE TABLE provider_assignments (
    scope INTEGER NOT NULL REFERENCES scopes,
    run_id TEXT NOT NULL,
    provider_key TEXT NOT NULL,
    arm TEXT NOT NULL CHECK (arm IN ('Treatment', 'Holdout')),
    assigned_at INTEGER NOT NULL,
    PRIMARY KEY (scope, run_id, provider_key)
) WITHOUT ROWID;

CREATE INDEX records_by_run ON records (source_run_id);

-- A run's assignment and its end each write their own columns, in either order.
CREATE TABLE trial_runs (
    scope INTEGER NOT NULL REFERENCES scopes,
    run_id TEXT NOT NULL,
    subject TEXT,
    deadline_at INTEGER NOT NULL,
    model TEXT,
    arm TEXT CHECK (arm IN ('Treatment', 'Holdout')),  -- Null unless the run was due one of our lessons.
    assigned_at INTEGER,
    outcome INTEGER CHECK (outcome IN (0, 1, 2)),  -- Not verified, verified, refuted later; null until it ends.
    failed_calls INTEGER,
    tool_calls INTEGER,
    tokens INTEGER,
    PRIMARY KEY (scope, run_id)
) WITHOUT ROWID;
CREATE INDEX trial_runs_by_subject ON trial_runs (scope, subject) WHERE subject IS NOT NULL;

-- The lessons that a run was due when it first took part.
CREATE TABLE trial_lessons (
    scope INTEGER NOT NULL REFERENCES scopes,
    run_id TEXT NOT NULL,
    lesson INTEGER NOT NULL,
    experience_id TEXT NOT NULL,
    assigned_at INTEGER NOT NULL,
    PRIMARY KEY (scope, run_id, lesson)
) WITHOUT ROWID;
CREATE INDEX trial_lessons_by_lesson ON trial_lessons (scope, lesson, assigned_at);
CREATE INDEX trial_lessons_by_record ON trial_lessons (experience_id);

CREATE TABLE benefit_views (
    scope INTEGER PRIMARY KEY REFERENCES scopes,
    view TEXT NOT NULL
);
