-- Grants let one other scope read one record. Their changes and their uses are logged.
CREATE TABLE agent_experience.experience_grants (
    grant_id uuid PRIMARY KEY CHECK (grant_id <> '00000000-0000-0000-0000-000000000000'),
    experience_id uuid NOT NULL CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    tenant_id text NOT NULL CHECK (tenant_id ~ '[^[:space:]]'),
    application_id text NOT NULL CHECK (application_id ~ '[^[:space:]]'),
    project_id text NOT NULL CHECK (project_id ~ '[^[:space:]]'),
    team_id text CHECK (team_id ~ '[^[:space:]]'),
    agent_id text CHECK (agent_id ~ '[^[:space:]]'),
    user_id text CHECK (user_id ~ '[^[:space:]]'),
    recipient_tenant_id text NOT NULL CHECK (recipient_tenant_id ~ '[^[:space:]]'),
    recipient_application_id text NOT NULL CHECK (recipient_application_id ~ '[^[:space:]]'),
    recipient_project_id text NOT NULL CHECK (recipient_project_id ~ '[^[:space:]]'),
    recipient_team_id text CHECK (recipient_team_id ~ '[^[:space:]]'),
    recipient_agent_id text CHECK (recipient_agent_id ~ '[^[:space:]]'),
    recipient_user_id text CHECK (recipient_user_id ~ '[^[:space:]]'),
    reason text NOT NULL CHECK (reason ~ '[^[:space:]]'),
    administrator_principal_id text NOT NULL CHECK (administrator_principal_id ~ '[^[:space:]]'),
    issued_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz,
    revocation_reason text CHECK (revocation_reason ~ '[^[:space:]]'),
    disclosure text NOT NULL DEFAULT 'LessonOnly'
        CHECK (disclosure IN ('LessonOnly', 'LessonAndApproach', 'LessonApproachAndArguments')),
    approach_arguments jsonb,
    recipe_excerpts jsonb,
    CONSTRAINT experience_grants_same_boundary CHECK (
        (recipient_tenant_id, recipient_application_id, recipient_project_id)
        = (tenant_id, application_id, project_id)),
    CONSTRAINT experience_grants_recipient_differs CHECK (
        (recipient_team_id, recipient_agent_id, recipient_user_id) IS DISTINCT FROM (team_id, agent_id, user_id)),
    CONSTRAINT experience_grants_expires_after_issue CHECK (expires_at > issued_at),
    CONSTRAINT experience_grants_lifetime_bounded CHECK (
        revoked_at IS NOT NULL OR expires_at <= issued_at + interval '10 years'),
    CONSTRAINT experience_grants_revocation_whole CHECK ((revoked_at IS NULL) = (revocation_reason IS NULL)),
    CONSTRAINT experience_grants_approach_arguments CHECK (
        CASE WHEN approach_arguments IS NULL THEN disclosure <> 'LessonApproachAndArguments'
             ELSE disclosure = 'LessonApproachAndArguments'
                  AND jsonb_typeof(approach_arguments) = 'object' AND approach_arguments <> '{}'
                  AND NOT approach_arguments
                      @? 'strict $.* ? (@.type() != "array" || @.size() == 0 || @[*].type() != "string")'
        END),
    CONSTRAINT experience_grants_recipe_excerpts CHECK (
        recipe_excerpts IS NULL
        OR disclosure <> 'LessonOnly' AND jsonb_typeof(recipe_excerpts) = 'array' AND recipe_excerpts <> '[]'
           AND NOT recipe_excerpts @? 'strict $[*] ? (@.type() != "string")')
);

CREATE UNIQUE INDEX ux_experience_grants_active_recipient ON agent_experience.experience_grants
    (experience_id, recipient_tenant_id, recipient_application_id, recipient_project_id,
     recipient_team_id, recipient_agent_id, recipient_user_id) NULLS NOT DISTINCT WHERE revoked_at IS NULL;
CREATE INDEX ix_py_grants_recipient ON agent_experience.experience_grants
    (recipient_tenant_id, recipient_application_id, recipient_project_id,
     recipient_team_id, recipient_agent_id, recipient_user_id) WHERE revoked_at IS NULL;
CREATE INDEX ix_py_grants_scope ON agent_experience.experience_grants
    (tenant_id, application_id, project_id, team_id, agent_id, user_id);
CREATE INDEX ix_py_grants_record ON agent_experience.experience_grants (experience_id);

CREATE TABLE agent_experience.experience_grant_events (
    event_id uuid PRIMARY KEY CHECK (event_id <> '00000000-0000-0000-0000-000000000000'),
    grant_id uuid NOT NULL CHECK (grant_id <> '00000000-0000-0000-0000-000000000000'),
    experience_id uuid NOT NULL CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    action text NOT NULL CHECK (action IN ('Issued', 'Revoked')),
    tenant_id text NOT NULL CHECK (tenant_id ~ '[^[:space:]]'),
    application_id text NOT NULL CHECK (application_id ~ '[^[:space:]]'),
    project_id text NOT NULL CHECK (project_id ~ '[^[:space:]]'),
    team_id text CHECK (team_id ~ '[^[:space:]]'),
    agent_id text CHECK (agent_id ~ '[^[:space:]]'),
    user_id text CHECK (user_id ~ '[^[:space:]]'),
    recipient_tenant_id text NOT NULL CHECK (recipient_tenant_id ~ '[^[:space:]]'),
    recipient_application_id text NOT NULL CHECK (recipient_application_id ~ '[^[:space:]]'),
    recipient_project_id text NOT NULL CHECK (recipient_project_id ~ '[^[:space:]]'),
    recipient_team_id text CHECK (recipient_team_id ~ '[^[:space:]]'),
    recipient_agent_id text CHECK (recipient_agent_id ~ '[^[:space:]]'),
    recipient_user_id text CHECK (recipient_user_id ~ '[^[:space:]]'),
    reason text NOT NULL CHECK (reason ~ '[^[:space:]]'),
    administrator_principal_id text NOT NULL CHECK (administrator_principal_id ~ '[^[:space:]]'),
    administrator_authorized_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    occurred_at timestamptz NOT NULL,
    recorded_at timestamptz NOT NULL,
    disclosure text CHECK ((disclosure IN ('LessonOnly', 'LessonAndApproach', 'LessonApproachAndArguments')) IS TRUE)
);

CREATE INDEX ix_py_grant_events_grant ON agent_experience.experience_grant_events (grant_id);
CREATE INDEX ix_py_grant_events_record ON agent_experience.experience_grant_events (experience_id);

CREATE TABLE agent_experience.experience_grant_access (
    access_id uuid PRIMARY KEY CHECK (access_id <> '00000000-0000-0000-0000-000000000000'),
    grant_id uuid NOT NULL CHECK (grant_id <> '00000000-0000-0000-0000-000000000000'),
    experience_id uuid NOT NULL CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    record_revision bigint NOT NULL CHECK (record_revision >= 0),
    tenant_id text NOT NULL CHECK (tenant_id ~ '[^[:space:]]'),
    application_id text NOT NULL CHECK (application_id ~ '[^[:space:]]'),
    project_id text NOT NULL CHECK (project_id ~ '[^[:space:]]'),
    team_id text CHECK (team_id ~ '[^[:space:]]'),
    agent_id text CHECK (agent_id ~ '[^[:space:]]'),
    user_id text CHECK (user_id ~ '[^[:space:]]'),
    recipient_tenant_id text NOT NULL CHECK (recipient_tenant_id ~ '[^[:space:]]'),
    recipient_application_id text NOT NULL CHECK (recipient_application_id ~ '[^[:space:]]'),
    recipient_project_id text NOT NULL CHECK (recipient_project_id ~ '[^[:space:]]'),
    recipient_team_id text CHECK (recipient_team_id ~ '[^[:space:]]'),
    recipient_agent_id text CHECK (recipient_agent_id ~ '[^[:space:]]'),
    recipient_user_id text CHECK (recipient_user_id ~ '[^[:space:]]'),
    principal_id text NOT NULL CHECK (principal_id ~ '[^[:space:]]'),
    correlation_id text CHECK (correlation_id ~ '[^[:space:]]'),
    occurred_at timestamptz NOT NULL,
    recorded_at timestamptz NOT NULL,
    disclosure text CHECK ((disclosure IN ('LessonOnly', 'LessonAndApproach', 'LessonApproachAndArguments')) IS TRUE),
    CONSTRAINT experience_grant_access_same_boundary CHECK (
        (recipient_tenant_id, recipient_application_id, recipient_project_id)
        = (tenant_id, application_id, project_id)),
    CONSTRAINT experience_grant_access_recipient_differs CHECK (
        (recipient_team_id, recipient_agent_id, recipient_user_id) IS DISTINCT FROM (team_id, agent_id, user_id))
);

CREATE INDEX ix_py_grant_access_scope ON agent_experience.experience_grant_access
    (tenant_id, application_id, project_id, team_id, agent_id, user_id, occurred_at, access_id);
