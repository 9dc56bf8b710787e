-- Erasure and retention. Each function sets the guards' setting in its body and puts it back, because naming
-- that setting in a SET clause would take a superuser.
CREATE FUNCTION agent_experience.purge_experience_record(
    p_experience_id uuid,
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text,
    p_expected_revision bigint, p_deleted_at timestamptz
) RETURNS TABLE (purge_outcome text, purge_revision bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_authorized text := coalesce(current_setting('agent_experience.purge_authorized', true), '');
    erased boolean;
    submissions uuid[];
BEGIN
    PERFORM agent_experience.require_bounds(
        p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id);
    SELECT revision, deleted_at IS NOT NULL INTO purge_revision, erased
      FROM agent_experience.experience_records
     WHERE experience_id = p_experience_id
       AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id]
           = ARRAY[p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id]
       FOR UPDATE;
    IF NOT FOUND THEN
        RETURN QUERY VALUES ('NotFound', 0::bigint);
        RETURN;
    ELSIF erased OR p_expected_revision <> purge_revision THEN
        RETURN QUERY VALUES (CASE WHEN erased THEN 'AlreadyDeleted' ELSE 'StaleRevision' END, purge_revision);
        RETURN;
    END IF;

    PERFORM set_config('agent_experience.purge_authorized', 'on', true);
    DELETE FROM agent_experience.confidence_evidence WHERE experience_id = p_experience_id;
    -- Without the lock, two erasures could each leave a submission for the other to remove.
    submissions := ARRAY(
        SELECT feedback_id FROM agent_experience.reuse_feedback
         WHERE feedback_id IN (SELECT feedback_id FROM agent_experience.reuse_feedback_exposures
                                WHERE experience_id = p_experience_id)
         ORDER BY feedback_id FOR UPDATE);
    DELETE FROM agent_experience.reuse_feedback_exposures WHERE experience_id = p_experience_id;
    DELETE FROM agent_experience.reuse_feedback f
     WHERE f.feedback_id = ANY (submissions)
       AND NOT EXISTS (SELECT FROM agent_experience.reuse_feedback_exposures e WHERE e.feedback_id = f.feedback_id);
    -- A revocation under way commits its event before that event is looked for.
    PERFORM FROM agent_experience.experience_grants WHERE experience_id = p_experience_id ORDER BY grant_id FOR UPDATE;
    DELETE FROM agent_experience.experience_grant_events WHERE experience_id = p_experience_id;
    DELETE FROM agent_experience.experience_grants WHERE experience_id = p_experience_id;
    DELETE FROM agent_experience.lifecycle_events WHERE experience_id = p_experience_id;
    IF to_regclass('agent_experience.experience_embeddings') IS NOT NULL THEN
        DELETE FROM agent_experience.experience_embeddings WHERE experience_id = p_experience_id;
    END IF;
    UPDATE agent_experience.experience_records
       SET status = 'Deleted', task_id = '(deleted)', payload = '{}', search_vector_sealed = NULL,
           source_run_id = '00000000-0000-0000-0000-000000000000',
           reuse_confidence = 0, supporting_validations = 0, contradictions = 0, revision = revision + 1,
           created_at = p_deleted_at, updated_at = p_deleted_at, deleted_at = p_deleted_at
     WHERE experience_id = p_experience_id;
    PERFORM set_config('agent_experience.purge_authorized', was_authorized, true);
    RETURN QUERY VALUES ('Deleted', purge_revision + 1);
END $$;

CREATE FUNCTION agent_experience.clear_erased_record() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM agent_experience.experience_injections WHERE experience_id = OLD.experience_id;
    DELETE FROM agent_experience.experience_failure_signatures WHERE experience_id = OLD.experience_id;
    DELETE FROM agent_experience.experience_holdout_assignments WHERE experience_id = OLD.experience_id;
    IF OLD.source_run_id = '00000000-0000-0000-0000-000000000000' THEN
        RETURN NULL;
    END IF;
    -- Erasures of one run's records take turns, so that the last one knows it is the last.
    PERFORM pg_advisory_xact_lock(hashtext(OLD.tenant_id), hashtext(OLD.source_run_id::text));
    IF NOT EXISTS (SELECT FROM agent_experience.experience_records
                    WHERE tenant_id = OLD.tenant_id AND source_run_id = OLD.source_run_id) THEN
        DELETE FROM agent_experience.experience_holdout_assignments
         WHERE tenant_id = OLD.tenant_id AND run_id = OLD.source_run_id;
        DELETE FROM agent_experience.experience_provider_holdout_assignments
         WHERE tenant_id = OLD.tenant_id AND run_id = OLD.source_run_id;
        DELETE FROM agent_experience.experience_runs
         WHERE tenant_id = OLD.tenant_id AND run_id = OLD.source_run_id;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER clear_erased AFTER UPDATE OF deleted_at ON agent_experience.experience_records
    FOR EACH ROW WHEN (OLD.deleted_at IS NULL AND NEW.deleted_at IS NOT NULL)
    EXECUTE FUNCTION agent_experience.clear_erased_record();
ALTER TABLE agent_experience.experience_records ENABLE ALWAYS TRIGGER clear_erased;

CREATE FUNCTION agent_experience.purge_expired_grants(
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text,
    p_now timestamptz, p_limit integer
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_authorized text := coalesce(current_setting('agent_experience.purge_authorized', true), '');
    due uuid[];
BEGIN
    PERFORM agent_experience.require_bounds(
        p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id);
    due := ARRAY(
        SELECT grant_id FROM agent_experience.experience_grants g
         WHERE (tenant_id, application_id, project_id) = (p_tenant_id, p_application_id, p_project_id)
           AND (team_id, agent_id, user_id) IS NOT DISTINCT FROM (p_team_id, p_agent_id, p_user_id)
           AND (expires_at <= least(p_now, clock_timestamp())
                OR EXISTS (SELECT FROM agent_experience.experience_records r
                            WHERE r.experience_id = g.experience_id AND r.deleted_at IS NOT NULL))
         ORDER BY expires_at, grant_id
         LIMIT greatest(1, least(p_limit, 500))
           FOR UPDATE);
    PERFORM set_config('agent_experience.purge_authorized', 'on', true);
    DELETE FROM agent_experience.experience_grant_events WHERE grant_id = ANY (due);
    DELETE FROM agent_experience.experience_grants WHERE grant_id = ANY (due);
    PERFORM set_config('agent_experience.purge_authorized', was_authorized, true);
    RETURN cardinality(due);
END $$;

CREATE FUNCTION agent_experience.purge_grant_access(
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text,
    p_subtree boolean, p_cutoff timestamptz, p_limit integer
) RETURNS TABLE (purge_outcome text, purged bigint, more_remain boolean)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    was_authorized text := coalesce(current_setting('agent_experience.access_purge_authorized', true), '');
    batch integer := greatest(1, least(p_limit, 500));
    due uuid[];
BEGIN
    PERFORM agent_experience.require_bounds(
        p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id);
    IF p_cutoff IS NULL OR p_cutoff > clock_timestamp() - interval '30 days' THEN
        RETURN QUERY VALUES ('CutoffTooRecent', 0::bigint, false);
        RETURN;
    END IF;
    due := ARRAY(
        SELECT access_id FROM agent_experience.experience_grant_access
         WHERE (tenant_id, application_id, project_id) = (p_tenant_id, p_application_id, p_project_id)
           AND (team_id IS NOT DISTINCT FROM p_team_id OR p_subtree AND p_team_id IS NULL)
           AND (agent_id IS NOT DISTINCT FROM p_agent_id OR p_subtree AND p_agent_id IS NULL)
           AND (user_id IS NOT DISTINCT FROM p_user_id OR p_subtree AND p_user_id IS NULL)
           AND recorded_at < p_cutoff
         ORDER BY recorded_at, access_id
         LIMIT batch + 1);
    PERFORM set_config('agent_experience.access_purge_authorized', 'on', true);
    DELETE FROM agent_experience.experience_grant_access WHERE access_id = ANY (due[1:batch]);
    GET DIAGNOSTICS purged = ROW_COUNT;
    PERFORM set_config('agent_experience.access_purge_authorized', was_authorized, true);
    RETURN QUERY VALUES ('Purged', purged, cardinality(due) > batch);
END $$;

REVOKE ALL ON FUNCTION agent_experience.purge_experience_record, agent_experience.purge_expired_grants,
    agent_experience.purge_grant_access FROM PUBLIC;
