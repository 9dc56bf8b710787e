-- What we keep beside each record. In this schema a scope is its six fields as an array, in which null equals null.

CREATE FUNCTION agent_experience_python.admits(field text, value text) RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('agent_experience.auth_' || field, true) IN ('', '=' || value);

CREATE FUNCTION agent_experience_python.inside(scope text[]) RETURNS boolean
LANGUAGE sql STABLE
RETURN current_setting('agent_experience.auth_set', true) = 'on'
   AND current_setting('agent_experience.auth_tenant', true) = '=' || scope[1]
   AND agent_experience_python.admits('application', scope[2])
   AND agent_experience_python.admits('project', scope[3])
   AND agent_experience_python.admits('team', scope[4])
   AND agent_experience_python.admits('agent', scope[5])
   AND agent_experience_python.admits('user', scope[6]);

-- One row for each live record. We write it with the record; for another library's record a trigger does.
CREATE TABLE agent_experience_python.notes (
    experience_id uuid PRIMARY KEY,
    scope text[] NOT NULL,
    note text,
    lesson bigint NOT NULL,
    has_fix boolean NOT NULL,
    verdict text,  -- What the record adds to its lesson's tally.
    metadata text NOT NULL,  -- Empty once the record is sealed.
    wordings jsonb NOT NULL,  -- [{"key": base64, "terms": [...]}]
    failures jsonb NOT NULL DEFAULT '[]'  -- [{"key": hex, "calls": n, "fixed": boolean}]
);

ALTER TABLE agent_experience_python.notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.notes USING (agent_experience_python.inside(scope));
