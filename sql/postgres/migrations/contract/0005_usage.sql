-- What is kept beside a record: its injections, holdout arms and failure signatures, and saved runs.
CREATE TABLE agent_experience.experience_injections (
    experience_id uuid PRIMARY KEY REFERENCES agent_experience.experience_records ON DELETE CASCADE,
    tenant_id text NOT NULL,
    application_id text NOT NULL,
    project_id text NOT NULL,
    team_id text,
    agent_id text,
    user_id text,
    last_injected_at timestamptz NOT NULL,
    injection_count bigint NOT NULL CHECK (injection_count > 0)
);

CREATE TABLE agent_experience.experience_holdout_assignments (
    run_id uuid NOT NULL,
    experience_id uuid NOT NULL REFERENCES agent_experience.experience_records ON DELETE CASCADE,
    tenant_id text NOT NULL,
    application_id text NOT NULL,
    project_id text NOT NULL,
    team_id text,
    agent_id text,
    user_id text,
    revision bigint NOT NULL CHECK (revision >= 0),
    arm text NOT NULL CHECK (arm IN ('Treatment', 'Holdout')),
    assigned_at timestamptz NOT NULL,
    PRIMARY KEY (run_id, experience_id)
);

CREATE INDEX ix_experience_holdout_assignments_record
    ON agent_experience.experience_holdout_assignments (experience_id);
CREATE INDEX ix_py_holdout_scope ON agent_experience.experience_holdout_assignments
    (tenant_id, application_id, project_id, team_id, agent_id, user_id);

CREATE TABLE agent_experience.experience_provider_holdout_assignments (
    run_id uuid NOT NULL,
    provider_key text NOT NULL CHECK (provider_key ~ '^[A-Za-z0-9._-]{1,100}$'),
    tenant_id text NOT NULL,
    application_id text NOT NULL,
    project_id text NOT NULL,
    team_id text,
    agent_id text,
    user_id text,
    arm text NOT NULL CHECK (arm IN ('Treatment', 'Holdout')),
    assigned_at timestamptz NOT NULL,
    PRIMARY KEY (tenant_id, run_id, provider_key)
);

CREATE TABLE agent_experience.experience_failure_signatures (
    experience_id uuid NOT NULL REFERENCES agent_experience.experience_records ON DELETE CASCADE,
    tenant_id text NOT NULL,
    application_id text NOT NULL,
    project_id text NOT NULL,
    team_id text,
    agent_id text,
    user_id text,
    signature_version integer NOT NULL CHECK (signature_version > 0),
    tool_name text NOT NULL CHECK (length(tool_name) BETWEEN 1 AND 256),
    error_class text NOT NULL CHECK (length(error_class) BETWEEN 1 AND 64),
    fingerprint text NOT NULL CHECK (fingerprint ~ '^[0-9a-f]{32}$'),
    signature_key text NOT NULL
        CHECK (signature_key = tool_name || chr(31) || error_class || chr(31) || fingerprint),
    resolved boolean NOT NULL,
    PRIMARY KEY (experience_id, signature_version, signature_key)
);

CREATE INDEX ix_py_signatures_key ON agent_experience.experience_failure_signatures
    (tenant_id, application_id, project_id, signature_key);

CREATE TABLE agent_experience.experience_runs (
    run_id uuid PRIMARY KEY,
    tenant_id text NOT NULL,
    application_id text NOT NULL,
    project_id text NOT NULL,
    team_id text,
    agent_id text,
    user_id text,
    completion_event_id uuid NOT NULL,
    execution_status text NOT NULL CHECK (execution_status IN ('Completed', 'Failed', 'Cancelled')),
    ended_at timestamptz NOT NULL,
    saved_at timestamptz NOT NULL,
    finalized_at timestamptz,
    payload_version integer NOT NULL CHECK (payload_version = 1),
    payload jsonb NOT NULL
);
