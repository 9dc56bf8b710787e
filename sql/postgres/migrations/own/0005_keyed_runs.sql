CREATE FUNCTION agent_experience_python.scope_key(scope text[]) RETURNS uuid
LANGUAGE sql IMMUTABLE
RETURN encode(substr(sha256(replace(
    quote_nullable(scope[1]) || ',' || quote_nullable(scope[2]) || ',' || quote_nullable(scope[3]) || ','
    || quote_nullable(scope[4]) || ',' || quote_nullable(scope[5]) || ',' || quote_nullable(scope[6]),
    '\', '\\')::bytea), 1, 16), 'hex')::uuid;

CREATE TABLE agent_experience_python.keyed_runs (
    scope text[] NOT NULL,
    -- Under row-level security, equality of arrays is no index condition.
    scope_key uuid GENERATED ALWAYS AS (agent_experience_python.scope_key(scope)) STORED,
    key text COLLATE "C",
    version integer NOT NULL,
    run_id uuid NOT NULL,
    task_id text NOT NULL,
    subject text,
    deadline_at timestamptz NOT NULL,
    state text,  -- Null once the run is finalized.
    holdout float8 NOT NULL DEFAULT 0,
    PRIMARY KEY (scope_key, key)
) WITH (fillfactor = 70);
CREATE INDEX keyed_runs_open ON agent_experience_python.keyed_runs (scope_key, key) WHERE state IS NOT NULL;

ALTER TABLE agent_experience_python.keyed_runs ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.keyed_runs USING (agent_experience_python.inside(scope));
