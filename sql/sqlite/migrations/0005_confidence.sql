-- The columns are named as PostgreSQL's are, so that a copy needs no mapping.
ALTER TABLE lifecycle_events ADD COLUMN confidence_evidence_id TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_kind TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_source TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_run_id TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_verification_round_id TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_reviewer_identity TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_rule_version TEXT;
ALTER TABLE lifecycle_events ADD COLUMN prior_reuse_confidence REAL;
ALTER TABLE lifecycle_events ADD COLUMN new_reuse_confidence REAL;
ALTER TABLE lifecycle_events ADD COLUMN prior_supporting_validations INTEGER;
ALTER TABLE lifecycle_events ADD COLUMN new_supporting_validations INTEGER;
ALTER TABLE lifecycle_events ADD COLUMN prior_contradictions INTEGER;
ALTER TABLE lifecycle_events ADD COLUMN new_contradictions INTEGER;
ALTER TABLE lifecycle_events ADD COLUMN confidence_detail TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_assessment_id TEXT;
ALTER TABLE lifecycle_events ADD COLUMN confidence_admission TEXT;

CREATE TABLE confidence_evidence (
    evidence_id TEXT PRIMARY KEY,
    record INTEGER NOT NULL REFERENCES records,
    event_id TEXT,  -- Null for a duplicate, which moves nothing.
    kind TEXT NOT NULL,
    source TEXT NOT NULL,
    run_id TEXT NOT NULL,
    verification_round_id TEXT,
    reviewer_identity TEXT,
    rule_version TEXT NOT NULL,
    prior_reuse_confidence REAL NOT NULL,
    new_reuse_confidence REAL NOT NULL,
    prior_supporting_validations INTEGER NOT NULL,
    new_supporting_validations INTEGER NOT NULL,
    prior_contradictions INTEGER NOT NULL,
    new_contradictions INTEGER NOT NULL,
    detail TEXT,
    assessment_id TEXT,
    admission TEXT,
    counted INTEGER NOT NULL,
    independence_key TEXT NOT NULL,
    actor TEXT,
    recorded_at INTEGER NOT NULL,
    applied_revision INTEGER NOT NULL,
    applied_status TEXT NOT NULL
);
CREATE UNIQUE INDEX evidence_counts_once ON confidence_evidence (record, independence_key) WHERE counted;
CREATE UNIQUE INDEX assessments_are_spent_once ON confidence_evidence (record, assessment_id)
 WHERE assessment_id IS NOT NULL;
CREATE INDEX evidence_by_key ON confidence_evidence (record, independence_key);
