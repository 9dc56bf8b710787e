-- A run's assignment and its end each write their own columns, in either order.
CREATE TABLE agent_experience_python.trial_runs (
    scope text[] NOT NULL,
    scope_key uuid GENERATED ALWAYS AS (agent_experience_python.scope_key(scope)) STORED,
    run_id uuid,
    subject text,
    deadline_at timestamptz NOT NULL,
    model text,
    arm text CHECK (arm IN ('Treatment', 'Holdout')),  -- Null unless the run was due one of our lessons.
    assigned_at timestamptz,
    outcome smallint CHECK (outcome IN (0, 1, 2)),  -- Not verified, verified, refuted later; null until it ends.
    failed_calls integer,
    tool_calls integer,
    tokens bigint,
    PRIMARY KEY (scope_key, run_id)
) WITH (fillfactor = 90);
CREATE INDEX trial_runs_by_subject ON agent_experience_python.trial_runs (subject) WHERE subject IS NOT NULL;

-- The lessons that a run was due when it first took part.
CREATE TABLE agent_experience_python.trial_lessons (
    scope text[] NOT NULL,
    scope_key uuid GENERATED ALWAYS AS (agent_experience_python.scope_key(scope)) STORED,
    run_id uuid,
    lesson bigint,
    experience_id uuid NOT NULL,
    assigned_at timestamptz NOT NULL,
    PRIMARY KEY (scope_key, run_id, lesson)
);
CREATE INDEX trial_lessons_by_lesson ON agent_experience_python.trial_lessons (scope_key, lesson, assigned_at);
CREATE INDEX trial_lessons_by_record ON agent_experience_python.trial_lessons (experience_id);

CREATE TABLE agent_experience_python.benefit_views (
    scope text[] NOT NULL,
    scope_key uuid GENERATED ALWAYS AS (agent_experience_python.scope_key(scope)) STORED PRIMARY KEY,
    view text NOT NULL
);

ALTER TABLE agent_experience_python.trial_runs ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.trial_runs USING (agent_experience_python.inside(scope));
ALTER TABLE agent_experience_python.trial_lessons ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.trial_lessons USING (agent_experience_python.inside(scope));
ALTER TABLE agent_experience_python.benefit_views ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.benefit_views USING (agent_experience_python.inside(scope));
