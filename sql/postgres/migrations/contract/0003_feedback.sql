-- Feedback on a run, and the records that the run was shown.
CREATE TABLE agent_experience.reuse_feedback (
    feedback_id uuid PRIMARY KEY CHECK (feedback_id <> '00000000-0000-0000-0000-000000000000'),
    run_id uuid NOT NULL CHECK (run_id <> '00000000-0000-0000-0000-000000000000'),
    tenant_id text NOT NULL CHECK (tenant_id ~ '[^[:space:]]'),
    application_id text NOT NULL CHECK (application_id ~ '[^[:space:]]'),
    project_id text NOT NULL CHECK (project_id ~ '[^[:space:]]'),
    team_id text,
    agent_id text,
    user_id text,
    run_outcome text NOT NULL CHECK (run_outcome IN ('Unknown', 'Verified', 'Failed')),
    claimed_benefit text NOT NULL CHECK (claimed_benefit IN ('Unknown', 'Improved', 'Harmed')),
    benefit text NOT NULL CHECK (benefit IN ('Unknown', 'Improved', 'Harmed')),
    attribution_source text NOT NULL,
    reviewer_identity text CHECK (reviewer_identity ~ '[^[:space:]]'),
    assessment_id uuid CHECK (assessment_id <> '00000000-0000-0000-0000-000000000000'),
    evaluator_id text CHECK (evaluator_id ~ '[^[:space:]]'),
    verification_round_id uuid CHECK (verification_round_id <> '00000000-0000-0000-0000-000000000000'),
    rationale text CHECK (rationale ~ '[^[:space:]]'),
    evidence_ids uuid[] CHECK (
        cardinality(evidence_ids) > 0 AND array_position(evidence_ids, NULL) IS NULL
        AND '00000000-0000-0000-0000-000000000000' <> ALL (evidence_ids) OR evidence_ids IS NULL),
    attributed_at timestamptz,
    measure_kind text NOT NULL CHECK (measure_kind ~ '[^[:space:]]'),
    measure_value double precision NOT NULL CHECK (measure_value > '-Infinity' AND measure_value < 'Infinity'),
    trial_label text CHECK (trial_label ~ '[^[:space:]]'),
    observed_at timestamptz NOT NULL,
    recorded_at timestamptz NOT NULL,
    CONSTRAINT reuse_feedback_attribution_shape CHECK (
        CASE attribution_source
            WHEN 'None' THEN benefit = 'Unknown'
                AND num_nonnulls(reviewer_identity, assessment_id, evaluator_id, verification_round_id,
                                 rationale, evidence_ids, attributed_at) = 0
            WHEN 'HumanAssessment' THEN benefit <> 'Unknown'
                AND num_nulls(reviewer_identity, assessment_id, rationale, attributed_at) = 0
                AND num_nonnulls(evaluator_id, evidence_ids) = 0
            WHEN 'ComparativeEvaluation' THEN benefit <> 'Unknown'
                AND num_nulls(evaluator_id, verification_round_id, rationale, attributed_at, evidence_ids) = 0
                AND num_nonnulls(reviewer_identity, assessment_id) = 0
            ELSE false
        END)
);

CREATE INDEX ix_py_feedback_run ON agent_experience.reuse_feedback (tenant_id, run_id);

CREATE TABLE agent_experience.reuse_feedback_exposures (
    feedback_id uuid NOT NULL REFERENCES agent_experience.reuse_feedback,
    experience_id uuid NOT NULL CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    ordinal integer NOT NULL CHECK (ordinal BETWEEN 0 AND 63),
    attributed boolean NOT NULL,
    evidence_id uuid CHECK (evidence_id <> '00000000-0000-0000-0000-000000000000'),
    rationale_sealed text CHECK (starts_with(rationale_sealed, 'aexp-sealed:v1:')),
    PRIMARY KEY (feedback_id, experience_id),
    CONSTRAINT reuse_feedback_exposures_attribution CHECK (attributed = (evidence_id IS NOT NULL))
);

CREATE UNIQUE INDEX ux_reuse_feedback_exposures_ordinal
    ON agent_experience.reuse_feedback_exposures (feedback_id, ordinal);
CREATE UNIQUE INDEX ux_reuse_feedback_exposures_evidence
    ON agent_experience.reuse_feedback_exposures (evidence_id) WHERE evidence_id IS NOT NULL;
CREATE INDEX ix_py_exposures_record ON agent_experience.reuse_feedback_exposures (experience_id);
