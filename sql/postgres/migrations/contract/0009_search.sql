-- Text search. It runs as the owner because @@ cannot use an index behind row-level security.
-- Each call is planned for its arguments, which turns the tests of unset scope fields into index conditions.
CREATE FUNCTION agent_experience.search_experience_text(
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text,
    p_task_text text, p_statuses text[], p_min_confidence double precision, p_limit integer,
    p_exclude_model_authored boolean, p_with_grants boolean, p_minimum_matched_terms integer
) RETURNS TABLE (
    experience_id uuid, source_run_id uuid,
    tenant_id text, application_id text, project_id text, team_id text, agent_id text, user_id text,
    task_id text, status text, reuse_confidence double precision, supporting_validations integer,
    contradictions integer, revision bigint, created_at timestamptz, updated_at timestamptz,
    payload_version integer, payload jsonb,
    relevance real, shared_by_grant boolean, permitting_grant_id uuid, permitting_grant_disclosure text
) LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    terms text[];
    literals text[];
    any_term tsquery;
    every_term tsquery;
BEGIN
    IF NOT agent_experience.rls_scope_admits(
        p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id
    ) THEN
        RETURN;
    END IF;

    -- A term too long for a tsquery is in no vector either: it counts, and matches nothing.
    SELECT array_agg(term),
           array_agg('''' || replace(replace(term, E'\\', E'\\\\'), '''', '''''') || '''')
               FILTER (WHERE octet_length(term) < 2047)
      INTO terms, literals
      FROM (SELECT DISTINCT unnest(token.lexemes)
              FROM ts_debug('english', p_task_text) token
             WHERE token.alias NOT IN ('hword_part', 'hword_asciipart', 'hword_numpart')) found (term);
    IF literals IS NULL THEN
        RETURN;
    END IF;
    any_term := array_to_string(literals, ' | ')::tsquery;
    every_term := array_to_string(literals, ' & ')::tsquery;

    RETURN QUERY
    WITH reachable AS (
        SELECT r.*, NULL::uuid AS grant_id, NULL::text AS disclosure
          FROM agent_experience.experience_records r
         WHERE (r.tenant_id, r.application_id, r.project_id) = (p_tenant_id, p_application_id, p_project_id)
           AND (r.team_id = p_team_id OR r.team_id IS NULL AND p_team_id IS NULL)
           AND (r.agent_id = p_agent_id OR r.agent_id IS NULL AND p_agent_id IS NULL)
           AND (r.user_id = p_user_id OR r.user_id IS NULL AND p_user_id IS NULL)
           AND (r.search_vector @@ any_term OR r.search_vector_sealed @@ any_term)
        UNION ALL
        -- A record has at most one unrevoked grant to a recipient.
        SELECT r.*, g.grant_id, g.disclosure
          FROM agent_experience.experience_grants g
          JOIN agent_experience.experience_records r
            ON r.experience_id = g.experience_id
           AND ARRAY[r.tenant_id, r.application_id, r.project_id, r.team_id, r.agent_id, r.user_id]
               = ARRAY[g.tenant_id, g.application_id, g.project_id, g.team_id, g.agent_id, g.user_id]
         WHERE p_with_grants AND g.revoked_at IS NULL AND g.expires_at > clock_timestamp()
           AND (g.recipient_tenant_id, g.recipient_application_id, g.recipient_project_id)
               = (p_tenant_id, p_application_id, p_project_id)
           AND (g.recipient_team_id, g.recipient_agent_id, g.recipient_user_id)
               IS NOT DISTINCT FROM (p_team_id, p_agent_id, p_user_id)
    )
    SELECT r.experience_id, r.source_run_id,
           r.tenant_id, r.application_id, r.project_id, r.team_id, r.agent_id, r.user_id,
           r.task_id, r.status, r.reuse_confidence, r.supporting_validations, r.contradictions, r.revision,
           r.created_at, r.updated_at, r.payload_version, r.payload,
           matched::real / cardinality(terms)::real, r.grant_id IS NOT NULL, r.grant_id, r.disclosure
      FROM reachable r,
           LATERAL (SELECT coalesce(r.search_vector_sealed, r.search_vector)) v (words),
           LATERAL (SELECT length(words) - length(ts_delete(words, terms))) m (matched)
     WHERE r.deleted_at IS NULL AND r.status = ANY (p_statuses) AND r.reuse_confidence >= p_min_confidence
       AND (NOT p_exclude_model_authored OR NOT r.reflection_model_authored)
       AND matched >= greatest(1, least(p_minimum_matched_terms, cardinality(terms)))
     ORDER BY matched DESC,
              ts_rank_cd(words, CASE matched WHEN cardinality(terms) THEN every_term ELSE any_term END, 32) DESC,
              r.experience_id
     LIMIT p_limit;
END $$;

REVOKE ALL ON FUNCTION agent_experience.search_experience_text FROM PUBLIC;
