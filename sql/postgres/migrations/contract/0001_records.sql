-- Records: one row a lesson. Erasure leaves a tombstone, so that an ID is never reused.
CREATE SCHEMA IF NOT EXISTS agent_experience;

CREATE TABLE agent_experience.experience_records (
    experience_id uuid PRIMARY KEY CHECK (experience_id <> '00000000-0000-0000-0000-000000000000'),
    source_run_id uuid NOT NULL,
    tenant_id text NOT NULL CHECK (tenant_id ~ '[^[:space:]]'),
    application_id text NOT NULL CHECK (application_id ~ '[^[:space:]]'),
    project_id text NOT NULL CHECK (project_id ~ '[^[:space:]]'),
    team_id text CHECK (team_id ~ '[^[:space:]]'),
    agent_id text CHECK (agent_id ~ '[^[:space:]]'),
    user_id text CHECK (user_id ~ '[^[:space:]]'),
    task_id text NOT NULL CHECK (task_id ~ '[^[:space:]]'),
    status text NOT NULL,
    reuse_confidence double precision NOT NULL CHECK (reuse_confidence BETWEEN 0 AND 1),
    supporting_validations integer NOT NULL CHECK (supporting_validations >= 0),
    contradictions integer NOT NULL CHECK (contradictions >= 0),
    revision bigint NOT NULL CHECK (revision >= 0),
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    payload_version integer NOT NULL CHECK (payload_version > 0),
    payload jsonb NOT NULL,
    search_vector tsvector GENERATED ALWAYS AS (
        to_tsvector('english', left(
            task_id
            || ' ' || coalesce(payload ->> 'taskSummary', '')
            || ' ' || coalesce(payload -> 'reflection' ->> 'lesson', ''),
            100000))
    ) STORED,
    deleted_at timestamptz,
    search_vector_sealed tsvector,
    reflection_model_authored boolean,
    CONSTRAINT experience_records_tombstone_shape CHECK (
        CASE WHEN deleted_at IS NULL THEN status <> 'Deleted'
             ELSE status = 'Deleted' AND task_id = '(deleted)' AND payload = '{}'
                  AND source_run_id = '00000000-0000-0000-0000-000000000000'
                  AND reuse_confidence = 0 AND supporting_validations = 0 AND contradictions = 0
                  AND created_at = deleted_at AND updated_at = deleted_at
        END),
    CONSTRAINT experience_records_sealed_shape CHECK (
        CASE WHEN deleted_at IS NOT NULL OR payload_version <> 2 THEN search_vector_sealed IS NULL
             ELSE search_vector_sealed IS NOT NULL AND task_id = '(sealed)'
                  AND payload = jsonb_build_object('sealed', payload ->> 'sealed')
                  AND starts_with(payload ->> 'sealed', 'aexp-sealed:v1:') IS TRUE
        END)
);

-- Its leading columns also serve the reads that name only a project.
CREATE INDEX ix_py_records_scope ON agent_experience.experience_records
    (tenant_id, application_id, project_id, team_id, agent_id, user_id, status);
CREATE INDEX ix_experience_records_live_created ON agent_experience.experience_records
    (tenant_id, application_id, project_id, created_at, experience_id) WHERE deleted_at IS NULL;
CREATE INDEX ix_experience_records_source_run ON agent_experience.experience_records (tenant_id, source_run_id);
CREATE INDEX ix_experience_records_search ON agent_experience.experience_records USING gin (search_vector);
CREATE INDEX ix_experience_records_search_sealed ON agent_experience.experience_records
    USING gin (search_vector_sealed) WHERE search_vector_sealed IS NOT NULL;

-- Whatever is not plainly deterministic counts as written by a model. A sealed payload cannot be read here.
CREATE FUNCTION agent_experience.flag_authorship() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    reflection jsonb := NEW.payload -> 'reflection';
BEGIN
    NEW.reflection_model_authored := CASE
        WHEN NEW.deleted_at IS NOT NULL THEN false
        WHEN NEW.payload_version = 2 THEN NEW.reflection_model_authored
        WHEN reflection = 'null' THEN false
        WHEN jsonb_typeof(reflection -> 'producer') IS DISTINCT FROM 'string' THEN true
        WHEN starts_with(reflection ->> 'producer', 'AgentExperience.ChatClientExperienceReflector/') THEN true
        ELSE coalesce(lower((reflection ->> 'authorship') COLLATE "C") <> 'deterministic', false)
    END;
    RETURN NEW;
END $$;

CREATE TRIGGER flag_authorship BEFORE INSERT OR UPDATE ON agent_experience.experience_records
    FOR EACH ROW EXECUTE FUNCTION agent_experience.flag_authorship();
ALTER TABLE agent_experience.experience_records ENABLE ALWAYS TRIGGER flag_authorship;
