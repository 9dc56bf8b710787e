-- The tables and columns are named as PostgreSQL's are, so that a copy needs no mapping.
CREATE TABLE reuse_feedback (
    feedback_id TEXT PRIMARY KEY,
    scope INTEGER NOT NULL REFERENCES scopes,
    run_id TEXT NOT NULL,
    run_outcome TEXT NOT NULL,
    claimed_benefit TEXT NOT NULL,
    benefit TEXT NOT NULL,
    attribution_source TEXT NOT NULL,
    reviewer_identity TEXT,
    assessment_id TEXT,
    evaluator_id TEXT,
    verification_round_id TEXT,
    rationale TEXT,
    evidence_ids TEXT,  -- A JSON array.
    attributed_at INTEGER,
    measure_kind TEXT NOT NULL,
    measure_value REAL NOT NULL,
    trial_label TEXT,
    observed_at INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL
);
CREATE INDEX feedback_by_run ON reuse_feedback (scope, run_id);

CREATE TABLE reuse_feedback_exposures (
    feedback_id TEXT NOT NULL REFERENCES reuse_feedback,
    experience_id TEXT NOT NULL,  -- It may name a record that is in another scope, or nowhere.
    ordinal INTEGER NOT NULL,
    attributed INTEGER NOT NULL,
    evidence_id TEXT,
    PRIMARY KEY (feedback_id, experience_id)
) WITHOUT ROWID;
CREATE INDEX exposures_by_record ON reuse_feedback_exposures (experience_id);
