-- The lessons listing. A page is a range of one index for each status.

-- The first index begins with the columns of this one, and takes its place.
DROP INDEX IF EXISTS agent_experience.ix_py_records_scope;
CREATE INDEX ix_py_records_newest ON agent_experience.experience_records
    (tenant_id, application_id, project_id, team_id, agent_id, user_id, status, created_at DESC, experience_id);

-- A B-tree refuses a long key. The cast keeps 63 bytes and, unlike a hash, serves under row-level security.
CREATE INDEX ix_py_records_task ON agent_experience.experience_records
    (tenant_id, application_id, project_id, team_id, agent_id, user_id, (task_id::name), status,
     created_at DESC, experience_id);

-- How many runs with a record's steps verified, and how many failed. A policy would check every scope.
CREATE FUNCTION agent_experience_python.run_counts(p_scope text[], p_id uuid) RETURNS integer[]
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
BEGIN
    RETURN (
        SELECT ARRAY[verified, failed] FROM lessons
         WHERE number = (SELECT number FROM scopes WHERE scope = p_scope AND inside(p_scope))
           AND lesson = (SELECT lesson FROM notes WHERE experience_id = p_id));
END $$;

REVOKE EXECUTE ON FUNCTION agent_experience_python.run_counts FROM PUBLIC;
