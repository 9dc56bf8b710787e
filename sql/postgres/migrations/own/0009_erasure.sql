-- Erasing what we keep beside the contract's tables. The index follows a tombstone by its own trigger.

-- A digest, so that it may stay readable when the note is sealed.
ALTER TABLE agent_experience_python.notes ADD COLUMN subject text;
CREATE INDEX notes_by_subject ON agent_experience_python.notes (subject) WHERE subject IS NOT NULL;
CREATE INDEX keyed_runs_by_run ON agent_experience_python.keyed_runs (run_id);
CREATE INDEX keyed_runs_by_subject ON agent_experience_python.keyed_runs (subject) WHERE subject IS NOT NULL;
CREATE INDEX keyed_runs_by_age ON agent_experience_python.keyed_runs (deadline_at) WHERE state IS NULL;
CREATE INDEX trial_runs_by_age ON agent_experience_python.trial_runs (deadline_at);

-- A run of one of these subjects that began no later than its erasure may write nothing.
CREATE TABLE agent_experience_python.erased_subjects (
    subject text,  -- A digest.
    scope text[] NOT NULL,
    scope_key uuid GENERATED ALWAYS AS (agent_experience_python.scope_key(scope)) STORED,
    subtree boolean,
    erased_at timestamptz,
    PRIMARY KEY (subject, scope_key, subtree, erased_at)
);
ALTER TABLE agent_experience_python.erased_subjects ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.erased_subjects USING (agent_experience_python.inside(scope));

CREATE FUNCTION agent_experience_python.under(scope text[], root text[], subtree boolean) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN scope = root OR subtree AND scope[1:3] = root[1:3]
   AND (root[4] IS NULL OR scope[4] = root[4]) AND (root[5] IS NULL OR scope[5] = root[5])
   AND (root[6] IS NULL OR scope[6] = root[6]);

-- An erasure of the subject either waits for the caller's transaction, or is seen: being volatile, this
-- reads a snapshot taken after the lock. It runs as the owner, since a wider scope's erasure counts too.
CREATE FUNCTION agent_experience_python.subject_kept(p_scope text[], p_subject text, p_began timestamptz)
RETURNS boolean LANGUAGE plpgsql SECURITY DEFINER SET search_path = agent_experience_python, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(p_subject, 0));
    RETURN NOT EXISTS (
        SELECT FROM erased_subjects
         WHERE subject = p_subject AND erased_at >= p_began AND under(p_scope, scope, subtree) AND inside(p_scope));
END $$;

CREATE FUNCTION agent_experience_python.drop_run(p_scope text[], p_run uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_key uuid := scope_key(p_scope);
BEGIN
    DELETE FROM keyed_runs WHERE run_id = p_run AND scope = p_scope;
    DELETE FROM trial_runs WHERE scope_key = v_key AND run_id = p_run;
    DELETE FROM trial_lessons WHERE scope_key = v_key AND run_id = p_run;
    DELETE FROM benefit_views WHERE scope_key = v_key;
END $$;

CREATE FUNCTION agent_experience_python.on_erasure() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
BEGIN
    PERFORM drop_run(
        ARRAY[OLD.tenant_id, OLD.application_id, OLD.project_id, OLD.team_id, OLD.agent_id, OLD.user_id],
        OLD.source_run_id);
    DELETE FROM trial_lessons WHERE experience_id = OLD.experience_id;
    RETURN NULL;
END $$;

CREATE TRIGGER py_clear_erased AFTER UPDATE OF deleted_at ON agent_experience.experience_records
    FOR EACH ROW WHEN (OLD.deleted_at IS NULL AND NEW.deleted_at IS NOT NULL)
    EXECUTE FUNCTION agent_experience_python.on_erasure();

-- A subject's runs, or those whose deadline lies before an instant. No age takes a run that is still open.
CREATE FUNCTION agent_experience_python.runs_due(p_root text[], p_subtree boolean, p_subject text, p_before timestamptz)
RETURNS TABLE (run_id uuid, scope text[])  -- The ID first, since scopes are slow to compare.
LANGUAGE sql STABLE AS $$
    SELECT run_id, scope FROM agent_experience_python.keyed_runs
     WHERE (subject = p_subject OR state IS NULL AND deadline_at < p_before)
       AND agent_experience_python.under(scope, p_root, p_subtree)
     UNION
    SELECT run_id, scope FROM agent_experience_python.trial_runs t
     WHERE (subject = p_subject OR deadline_at < p_before AND NOT EXISTS (
                SELECT FROM agent_experience_python.keyed_runs k
                 WHERE k.run_id = t.run_id AND k.scope = t.scope AND k.state IS NOT NULL))
       AND agent_experience_python.under(scope, p_root, p_subtree)
$$;

-- Whoever may purge a record may call this, whichever library granted that.
CREATE FUNCTION agent_experience_python.erase_runs(
    p_root text[], p_subtree boolean, p_subject text, p_before timestamptz, p_digest text, p_at timestamptz
) RETURNS TABLE (scope text[], run_id uuid)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = agent_experience_python, pg_temp AS $$
DECLARE
    v_table text;
BEGIN
    IF inside(p_root) IS NOT TRUE OR NOT has_function_privilege(
        coalesce(nullif(current_setting('role'), 'none'), session_user),
        'agent_experience.purge_experience_record(uuid, text, text, text, text, text, text, bigint, timestamptz)',
        'EXECUTE'
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'this role may not erase in this scope';
    END IF;
    IF p_digest IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(p_digest, 0));
        INSERT INTO erased_subjects (subject, scope, subtree, erased_at) VALUES (p_digest, p_root, p_subtree, p_at)
        ON CONFLICT DO NOTHING;
    END IF;
    FOR run_id, scope IN SELECT * FROM runs_due(p_root, p_subtree, p_subject, p_before) ORDER BY 1, 2 LOOP
        PERFORM drop_run(scope, run_id);
        FOREACH v_table IN ARRAY '{experience_holdout_assignments,experience_provider_holdout_assignments}'::text[] LOOP
            CONTINUE WHEN to_regclass('agent_experience.' || v_table) IS NULL;
            EXECUTE format(
                'DELETE FROM agent_experience.%I WHERE tenant_id = $1[1] AND run_id = $2'
                ' AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] = $1', v_table)
              USING scope, run_id;
        END LOOP;
        RETURN NEXT;
    END LOOP;
END $$;

REVOKE EXECUTE ON FUNCTION
    agent_experience_python.subject_kept, agent_experience_python.drop_run, agent_experience_python.on_erasure,
    agent_experience_python.erase_runs
FROM PUBLIC;
