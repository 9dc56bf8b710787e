-- A lent record is posted in its recipient's index too, whichever library issues, revokes or erases.

-- A borrowed wording's key is its record's ID, a digest unless it is of the whole request, and a colon.
-- This index has its own condition, so that no look-up by record can be planned on `wordings_by_lapse`.
CREATE INDEX wordings_by_loan ON agent_experience_python.wordings (head) WHERE key LIKE '%:';
CREATE POLICY live ON agent_experience_python.wordings AS RESTRICTIVE
    USING (lent_until IS NULL OR lent_until > clock_timestamp());

-- Makes the recipients' wordings of one record match its grants and the wordings that its owner has of it.
CREATE FUNCTION agent_experience_python.lend(p_id uuid) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    w record;
    v_number bigint;
    v_slot integer;
    v_kept text[] := '{}';
BEGIN
    FOR w IN
        SELECT ARRAY[g.recipient_tenant_id, g.recipient_application_id, g.recipient_project_id,
                     g.recipient_team_id, g.recipient_agent_id, g.recipient_user_id] AS recipient,
               g.expires_at, own.terms, own.has_fix, own.model_authored, n.lesson, n.metadata,
               c.status, c.confidence, c.created_at, c.updated_at,
               p_id::text || CASE WHEN c.whole THEN '' ELSE md5(own.terms) END || ':' AS key
          FROM agent_experience.experience_grants g, notes n, copies c,
               LATERAL (SELECT * FROM wordings WHERE number = c.number AND slot = c.slot OFFSET 0) own
         WHERE g.experience_id = p_id AND n.experience_id = p_id AND c.experience_id = p_id
           AND n.scope = ARRAY[g.tenant_id, g.application_id, g.project_id, g.team_id, g.agent_id, g.user_id]
           AND g.revoked_at IS NULL AND g.expires_at > clock_timestamp()
    LOOP
        SELECT number INTO v_number FROM scopes WHERE scope = w.recipient;
        IF NOT FOUND THEN
            INSERT INTO scopes (scope) VALUES (w.recipient) ON CONFLICT DO NOTHING;
            SELECT number INTO STRICT v_number FROM scopes WHERE scope = w.recipient;
        END IF;
        v_kept := v_kept || (w.key || v_number::text);
        PERFORM unlend(number, slot) FROM wordings
         WHERE key || number::text = w.key || v_number::text
           AND (terms, lesson, has_fix, metadata, lent_until) <> (w.terms, ~w.lesson, w.has_fix, w.metadata, w.expires_at);
        UPDATE wordings
           SET status = w.status, confidence = w.confidence, updated_at = w.updated_at, model_authored = w.model_authored
         WHERE key || number::text = w.key || v_number::text;
        CONTINUE WHEN FOUND;
        UPDATE scopes SET slots = slots + 1, wordings = wordings + 1
         WHERE number = v_number RETURNING slots - 1 INTO v_slot;
        INSERT INTO wordings (number, slot, key, terms, lesson, has_fix, model_authored, metadata, head,
                              status, confidence, created_at, updated_at, lent_until)
        VALUES (v_number, v_slot, w.key, w.terms, ~w.lesson, w.has_fix, w.model_authored, w.metadata, p_id,
                w.status, w.confidence, w.created_at, w.updated_at, w.expires_at);
        PERFORM post(v_number, v_slot, string_to_array(w.terms, ' '), 1);
    END LOOP;
    PERFORM unlend(number, slot) FROM wordings
     WHERE head = p_id AND key LIKE '%:' AND key || number::text <> ALL (v_kept);
END $$;

CREATE FUNCTION agent_experience_python.unlend(p_number bigint, p_slot integer) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_terms text;
BEGIN
    UPDATE scopes SET wordings = wordings - 1, epoch = DEFAULT WHERE number = p_number;
    DELETE FROM wordings WHERE number = p_number AND slot = p_slot RETURNING terms INTO v_terms;
    PERFORM post(p_number, p_slot, string_to_array(v_terms, ' '), 0);
END $$;

-- A commit that may touch a loan locks several scopes' rows, so a project's take turns, before they lock any.
CREATE FUNCTION agent_experience_python.on_loan_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    v_row record;
BEGIN
    IF to_regclass('agent_experience.experience_grants') IS NULL THEN
        RETURN NULL;
    ELSIF TG_OP = 'DELETE' THEN
        v_row := OLD;
    ELSE
        v_row := NEW;
    END IF;
    IF TG_OP = 'INSERT' THEN  -- A change to the record is either seen by this grant, or sees it.
        PERFORM FROM agent_experience.experience_records WHERE experience_id = v_row.experience_id FOR SHARE;
    ELSIF TG_TABLE_NAME = 'experience_records' AND NOT EXISTS (
        SELECT FROM agent_experience.experience_grants
         WHERE tenant_id = v_row.tenant_id AND application_id = v_row.application_id AND project_id = v_row.project_id
    ) THEN
        RETURN NULL;
    END IF;
    PERFORM pg_advisory_xact_lock(
        hash_array_extended(ARRAY['loans', v_row.tenant_id, v_row.application_id, v_row.project_id], 0));
    IF TG_ARGV[0] = 'lend' THEN
        PERFORM lend(v_row.experience_id);
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so `py_file_record` comes between the first two.
CREATE CONSTRAINT TRIGGER py_await_loans AFTER UPDATE ON agent_experience.experience_records
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION agent_experience_python.on_loan_change('wait');
CREATE CONSTRAINT TRIGGER py_lend_record AFTER UPDATE ON agent_experience.experience_records
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION agent_experience_python.on_loan_change('lend');
CREATE CONSTRAINT TRIGGER py_lend_grant AFTER INSERT OR UPDATE OR DELETE ON agent_experience.experience_grants
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION agent_experience_python.on_loan_change('lend');

-- The scope's own records and those lent to it. The contract's policy would list all of its grants to admit one.
CREATE FUNCTION agent_experience_python.reach(p_scope text[], p_ids uuid[])
RETURNS TABLE (whole agent_experience.experience_records, note text, permit text[])
LANGUAGE plpgsql STABLE SECURITY DEFINER ROWS 4
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
BEGIN
    RETURN QUERY
    SELECT r.whole, (SELECT n.note FROM notes n WHERE n.experience_id = wanted), g.permit
      FROM unnest(p_ids) wanted
     CROSS JOIN LATERAL (
           SELECT e AS whole, ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] AS owner
             FROM agent_experience.experience_records e WHERE experience_id = wanted OFFSET 0) r
      LEFT JOIN LATERAL (
           SELECT ARRAY[grant_id::text, disclosure, approach_arguments::text, recipe_excerpts::text] AS permit
             FROM agent_experience.experience_grants
            WHERE r.owner <> p_scope AND experience_id = wanted AND revoked_at IS NULL AND expires_at > clock_timestamp()
              AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] = r.owner
              AND ARRAY[recipient_tenant_id, recipient_application_id, recipient_project_id,
                        recipient_team_id, recipient_agent_id, recipient_user_id] = p_scope
            ORDER BY grant_id LIMIT 1) g ON true
     WHERE inside(p_scope) AND (r.owner = p_scope OR g.permit IS NOT NULL);
END $$;

REVOKE EXECUTE ON FUNCTION
    agent_experience_python.lend, agent_experience_python.unlend, agent_experience_python.on_loan_change,
    agent_experience_python.reach
FROM PUBLIC;

DO $$
DECLARE
    v_path text := current_setting('search_path');
BEGIN
    PERFORM set_config('search_path', 'agent_experience_python, pg_temp', true);
    PERFORM lend(experience_id)
       FROM (SELECT DISTINCT experience_id FROM agent_experience.experience_grants WHERE revoked_at IS NULL) lent;
    PERFORM set_config('search_path', v_path, true);
END $$;
