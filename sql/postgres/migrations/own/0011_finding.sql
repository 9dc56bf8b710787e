-- The listing's search, and the page of recurring failures.

-- A common word fills its page from the newest records. A rare one is found through the contract's own index.
CREATE FUNCTION agent_experience_python.find_page(
    p_scope text[], p_statuses text[], p_most bigint, p_at timestamptz, p_id uuid, p_task text, p_words text
) RETURNS TABLE (created_at timestamptz, experience_id uuid)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET jit = off SET client_min_messages = warning
AS $$
DECLARE
    v_query tsquery := plainto_tsquery('english', p_words);
    v_lexemes text[] := tsvector_to_array(to_tsvector('english', p_task));
    v_window bigint := 10 * p_most;
    v_seen bigint;
    v_times timestamptz[];
    v_ids uuid[];
BEGIN
    IF inside(p_scope) IS NOT TRUE OR numnode(v_query) = 0 THEN
        RETURN;
    END IF;
    LOOP
        SELECT count(*), array_agg(page.created_at) FILTER (WHERE found.it), array_agg(page.experience_id) FILTER (WHERE found.it)
          INTO v_seen, v_times, v_ids
          FROM (SELECT * FROM read_page(p_scope, p_statuses, v_window, p_at, p_id, p_task) ORDER BY 1 DESC, 2 LIMIT v_window) page,
               LATERAL (SELECT coalesce(search_vector_sealed, search_vector) @@ v_query AS it
                          FROM agent_experience.experience_records r WHERE r.experience_id = page.experience_id OFFSET 0) found;
        IF v_seen < v_window OR cardinality(v_ids) >= p_most THEN
            RETURN QUERY SELECT * FROM unnest(v_times, v_ids);
            RETURN;
        END IF;
        -- At this rate, how many more would fill the page? Past a few thousand, the index is cheaper.
        v_window := 2 * v_window * p_most / cardinality(v_ids);
        EXIT WHEN v_window IS NULL OR v_window > 100 * p_most;
    END LOOP;
    RETURN QUERY
    SELECT r.created_at, r.experience_id
      FROM (SELECT a.created_at, a.experience_id, a.status, a.task_id, a.payload_version, a.deleted_at, a.search_vector_sealed,
                   ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] AS scope
              FROM agent_experience.experience_records a
             WHERE search_vector @@ v_query AND payload_version = 1 OR search_vector_sealed @@ v_query OFFSET 0) r
     WHERE r.scope = p_scope AND r.status = ANY (p_statuses) AND r.deleted_at IS NULL AND r.payload_version <= 2
       AND (p_task IS NULL OR r.payload_version = 1 AND r.task_id = p_task
            OR tsvector_to_array(r.search_vector_sealed) @> v_lexemes)
       AND (r.created_at = p_at AND r.experience_id > p_id OR r.created_at < p_at AND p_at > '0001-01-01Z')
     ORDER BY r.created_at DESC, r.experience_id LIMIT p_most;
END $$;

CREATE FUNCTION agent_experience_python.read_failures(
    p_scope text[], p_solved boolean, p_runs integer, p_key text, p_most integer, p_examples integer
) RETURNS TABLE (solved boolean, runs integer, key text, calls bigint, fixed_runs integer, examples uuid[])
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET enable_sort = off SET enable_incremental_sort = off SET jit = off
AS $$
DECLARE
    v_number bigint := (SELECT number FROM scopes WHERE scope = p_scope AND inside(p_scope));
BEGIN
    RETURN QUERY
    SELECT f.solving_runs > 0, f.runs, f.key COLLATE "default", f.calls, f.fixed_runs,
           ARRAY(SELECT experience_id FROM occurrences o WHERE o.number = v_number AND o.key = f.key
                  ORDER BY solving DESC, confidence DESC, created_at DESC LIMIT p_examples)
      FROM failures f
     WHERE -f.number = -v_number AND (f.solving_runs > 0, -f.runs, f.key) > (p_solved, -p_runs, p_key)
     ORDER BY f.solving_runs > 0, -f.runs, f.key LIMIT p_most;
END $$;

REVOKE EXECUTE ON FUNCTION agent_experience_python.find_page, agent_experience_python.read_failures FROM PUBLIC;
