-- One embedding a record, of any width.
CREATE TABLE agent_experience.experience_embeddings (
    experience_id uuid PRIMARY KEY REFERENCES agent_experience.experience_records ON DELETE CASCADE,
    tenant_id text NOT NULL,
    application_id text NOT NULL,
    project_id text NOT NULL,
    team_id text,
    agent_id text,
    user_id text,
    model_id text NOT NULL,
    dimension integer NOT NULL CHECK (dimension > 0),
    content_hash text NOT NULL,
    source_revision bigint NOT NULL CHECK (source_revision >= 0),
    embedding @vector_schema@.vector NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    CONSTRAINT experience_embeddings_dimension_matches CHECK (@vector_schema@.vector_dims(embedding) = dimension)
);

-- Its leading columns also serve the reads that name only a project and a model.
CREATE INDEX ix_py_embeddings_scope ON agent_experience.experience_embeddings
    (tenant_id, application_id, project_id, model_id, dimension, team_id, agent_id, user_id);

CREATE POLICY rls_embeddings_select ON agent_experience.experience_embeddings FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    OR ARRAY[experience_id::text, tenant_id, application_id, project_id, team_id, agent_id, user_id]
       IN (SELECT agent_experience.rls_granted_keys()));
CREATE POLICY rls_embeddings_insert ON agent_experience.experience_embeddings FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_embeddings_update ON agent_experience.experience_embeddings FOR UPDATE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_embeddings_delete ON agent_experience.experience_embeddings FOR DELETE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
