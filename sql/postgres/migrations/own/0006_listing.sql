-- The lessons listing. A page is a range of one index for each status.

-- Hashes, because a B-tree refuses a long key.
CREATE INDEX ix_py_records_newest ON agent_experience.experience_records (
    hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id], 0),
    status, created_at DESC, experience_id);
CREATE INDEX ix_py_records_task ON agent_experience.experience_records (
    hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id, task_id], 0),
    status, created_at DESC, experience_id);

-- For each status, the rest of one instant and then what is older. Instants before the year 1 all read as its
-- start, so paging ends there. Without these settings, stale statistics make the planner sort the whole scope.
CREATE FUNCTION agent_experience_python.read_page(
    p_scope text[], p_statuses text[], p_most bigint, p_at timestamptz, p_id uuid, p_task text
) RETURNS TABLE (created_at timestamptz, experience_id uuid)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = off SET jit = off
AS $$
DECLARE
    v_lexemes text[];
BEGIN
    IF inside(p_scope) IS NOT TRUE THEN
        RETURN;
    ELSIF p_task IS NULL THEN
        RETURN QUERY SELECT found.* FROM unnest(p_statuses) wanted, LATERAL (
            (SELECT r.created_at, r.experience_id FROM agent_experience.experience_records r
              WHERE hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id], 0)
                    = hash_array_extended(p_scope, 0)
                AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] = p_scope
                AND r.status = wanted AND deleted_at IS NULL AND payload_version <= 2
                AND r.created_at = p_at AND r.experience_id > p_id
              ORDER BY r.created_at DESC, r.experience_id LIMIT p_most)
             UNION ALL
            (SELECT r.created_at, r.experience_id FROM agent_experience.experience_records r
              WHERE hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id], 0)
                    = hash_array_extended(p_scope, 0)
                AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] = p_scope
                AND r.status = wanted AND deleted_at IS NULL AND payload_version <= 2
                AND r.created_at < p_at AND p_at > '0001-01-01Z'
              ORDER BY r.created_at DESC, r.experience_id LIMIT p_most)) found;
    ELSE
        -- A sealed record's task ID is among its lexemes. The caller opens those that may match.
        v_lexemes := tsvector_to_array(to_tsvector('english', p_task));
        RETURN QUERY SELECT found.* FROM unnest(p_statuses) wanted, (SELECT p_task UNION SELECT '(sealed)') tasks (task), LATERAL (
            (SELECT r.created_at, r.experience_id FROM agent_experience.experience_records r
              WHERE hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id, task_id], 0)
                    = hash_array_extended(p_scope || task, 0)
                AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id, task_id] = p_scope || task
                AND r.status = wanted AND deleted_at IS NULL
                AND (payload_version = 1 AND task = p_task OR tsvector_to_array(search_vector_sealed) @> v_lexemes)
                AND r.created_at = p_at AND r.experience_id > p_id
              ORDER BY r.created_at DESC, r.experience_id LIMIT p_most)
             UNION ALL
            (SELECT r.created_at, r.experience_id FROM agent_experience.experience_records r
              WHERE hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id, task_id], 0)
                    = hash_array_extended(p_scope || task, 0)
                AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id, task_id] = p_scope || task
                AND r.status = wanted AND deleted_at IS NULL
                AND (payload_version = 1 AND task = p_task OR tsvector_to_array(search_vector_sealed) @> v_lexemes)
                AND r.created_at < p_at AND p_at > '0001-01-01Z'
              ORDER BY r.created_at DESC, r.experience_id LIMIT p_most)) found;
    END IF;
END $$;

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

REVOKE EXECUTE ON FUNCTION agent_experience_python.read_page, agent_experience_python.run_counts FROM PUBLIC;
