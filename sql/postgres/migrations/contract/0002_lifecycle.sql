-- The logs of status changes and of confidence evidence.
-- Clients branch on the names of the unique indexes, and a replay reports the oldest: keep their order.
CREATE TABLE agent_experience.lifecycle_events (
    event_id uuid PRIMARY KEY CHECK (event_id <> '00000000-0000-0000-0000-000000000000'),
    experience_id uuid NOT NULL CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    tenant_id text NOT NULL CHECK (tenant_id ~ '[^[:space:]]'),
    application_id text NOT NULL CHECK (application_id ~ '[^[:space:]]'),
    project_id text NOT NULL CHECK (project_id ~ '[^[:space:]]'),
    team_id text CHECK (team_id ~ '[^[:space:]]'),
    agent_id text CHECK (agent_id ~ '[^[:space:]]'),
    user_id text CHECK (user_id ~ '[^[:space:]]'),
    prior_status text CHECK (prior_status = ANY (
        '{Candidate,Validated,Quarantined,Contested,Stale,Superseded,Revoked,Reinforced}')),
    current_status text NOT NULL CHECK (current_status = ANY (
        '{Candidate,Validated,Quarantined,Contested,Stale,Superseded,Revoked,Reinforced}')),
    reason text NOT NULL CHECK (reason ~ '[^[:space:]]'),
    producer text NOT NULL CHECK (producer ~ '[^[:space:]]'),
    occurred_at timestamptz NOT NULL,
    recorded_at timestamptz NOT NULL,
    expected_revision bigint NOT NULL CHECK (expected_revision >= 0),
    applied_revision bigint NOT NULL CHECK (applied_revision = expected_revision + 1),
    actor text CHECK (actor ~ '[^[:space:]]'),
    replacement_experience_id uuid,
    confidence_evidence_id uuid,
    confidence_kind text CHECK (confidence_kind = ANY ('{Supporting,Contradicting}')),
    confidence_source text CHECK (confidence_source = ANY ('{Machine,Human}')),
    confidence_run_id uuid,
    confidence_rule_version text,
    prior_reuse_confidence double precision CHECK (prior_reuse_confidence BETWEEN 0 AND 1),
    new_reuse_confidence double precision CHECK (new_reuse_confidence BETWEEN 0 AND 1),
    prior_supporting_validations integer,
    new_supporting_validations integer,
    prior_contradictions integer,
    new_contradictions integer,
    confidence_verification_round_id uuid,
    confidence_reviewer_identity text,
    confidence_detail text,
    confidence_assessment_id uuid,
    confidence_admission text CHECK (confidence_admission = ANY ('{Verified,HostTrusted}')),
    CONSTRAINT lifecycle_events_counters_not_negative CHECK (
        least(prior_supporting_validations, new_supporting_validations,
              prior_contradictions, new_contradictions) >= 0),
    CONSTRAINT lifecycle_events_confidence_whole CHECK (
        num_nulls(confidence_evidence_id, confidence_kind, confidence_source, confidence_run_id,
                  confidence_rule_version, prior_reuse_confidence, new_reuse_confidence,
                  prior_supporting_validations, new_supporting_validations,
                  prior_contradictions, new_contradictions) = ANY ('{0,11}')),
    CONSTRAINT lifecycle_events_assessment_human CHECK (
        confidence_assessment_id IS NULL
        OR (confidence_assessment_id <> '00000000-0000-0000-0000-000000000000' AND confidence_source = 'Human') IS TRUE),
    CONSTRAINT lifecycle_events_replacement CHECK (
        CASE WHEN replacement_experience_id IS NULL THEN current_status <> 'Superseded'
             ELSE current_status = 'Superseded' AND replacement_experience_id <> experience_id
                  AND confidence_evidence_id IS NULL
        END),
    CONSTRAINT lifecycle_events_evidence_effect CHECK (
        CASE WHEN confidence_evidence_id IS NULL THEN confidence_admission IS NULL
             ELSE new_supporting_validations <> prior_supporting_validations
                  OR new_contradictions <> prior_contradictions
                  OR (confidence_admission = 'HostTrusted' AND new_reuse_confidence = prior_reuse_confidence
                      AND coalesce(prior_status, current_status) = current_status) IS TRUE
        END)
);

CREATE UNIQUE INDEX ix_lifecycle_events_record_revision
    ON agent_experience.lifecycle_events (experience_id, applied_revision);
CREATE UNIQUE INDEX ux_lifecycle_events_confidence_evidence
    ON agent_experience.lifecycle_events (confidence_evidence_id) WHERE confidence_evidence_id IS NOT NULL;

CREATE TABLE agent_experience.confidence_evidence (
    evidence_id uuid PRIMARY KEY CHECK (evidence_id <> '00000000-0000-0000-0000-000000000000'),
    experience_id uuid NOT NULL CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    event_id uuid CHECK (event_id <> '00000000-0000-0000-0000-000000000000'),
    kind text NOT NULL CHECK (kind IN ('Supporting', 'Contradicting')),
    source text NOT NULL CHECK (source IN ('Machine', 'Human')),
    run_id uuid NOT NULL CHECK (run_id <> '00000000-0000-0000-0000-000000000000'),
    verification_round_id uuid CHECK (verification_round_id <> '00000000-0000-0000-0000-000000000000'),
    reviewer_identity text CHECK (reviewer_identity ~ '[^[:space:]]'),
    counted boolean NOT NULL,
    actor text CHECK (actor ~ '[^[:space:]]'),
    rule_version text NOT NULL CHECK (rule_version ~ '[^[:space:]]'),
    detail text,
    recorded_at timestamptz NOT NULL,
    applied_revision bigint NOT NULL CHECK (applied_revision > 0),
    applied_status text NOT NULL CHECK (applied_status = ANY (
        '{Candidate,Validated,Quarantined,Contested,Stale,Superseded,Revoked,Reinforced}')),
    prior_reuse_confidence double precision NOT NULL CHECK (prior_reuse_confidence BETWEEN 0 AND 1),
    new_reuse_confidence double precision NOT NULL CHECK (new_reuse_confidence BETWEEN 0 AND 1),
    prior_supporting_validations integer NOT NULL CHECK (prior_supporting_validations >= 0),
    new_supporting_validations integer NOT NULL,
    prior_contradictions integer NOT NULL CHECK (prior_contradictions >= 0),
    new_contradictions integer NOT NULL,
    assessment_id uuid CHECK (assessment_id <> '00000000-0000-0000-0000-000000000000'),
    admission text CHECK (admission IN ('Verified', 'HostTrusted')),
    independence_key text GENERATED ALWAYS AS (
        CASE source
            WHEN 'Machine' THEN 'machine:' || run_id::text || ':' || verification_round_id::text
            WHEN 'Human' THEN 'human:' || reviewer_identity || ':' || run_id::text
        END
    ) STORED,
    CONSTRAINT confidence_evidence_source_shape CHECK (
        independence_key IS NOT NULL
        AND CASE source WHEN 'Machine' THEN reviewer_identity IS NULL AND assessment_id IS NULL
                        ELSE verification_round_id IS NULL
            END),
    CONSTRAINT confidence_evidence_counters_step CHECK (
        new_supporting_validations - prior_supporting_validations IN (0, 1)
        AND new_contradictions - prior_contradictions IN (0, 1)),
    CONSTRAINT confidence_evidence_counted CHECK (
        counted = (new_supporting_validations <> prior_supporting_validations
                   OR new_contradictions <> prior_contradictions)),
    CONSTRAINT confidence_evidence_event CHECK (
        counted = (event_id IS NOT NULL)
        OR (NOT counted AND admission = 'HostTrusted' AND new_reuse_confidence = prior_reuse_confidence) IS TRUE)
);

CREATE UNIQUE INDEX ux_confidence_evidence_independence
    ON agent_experience.confidence_evidence (experience_id, independence_key) WHERE counted;
CREATE UNIQUE INDEX ux_confidence_evidence_assessment
    ON agent_experience.confidence_evidence (experience_id, assessment_id) WHERE assessment_id IS NOT NULL;
CREATE INDEX ix_py_evidence_record ON agent_experience.confidence_evidence (experience_id);
