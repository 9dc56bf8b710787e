-- Swaps a record's plaintext for its sealed form. The revision, lexemes and authorship flag stay.
CREATE FUNCTION agent_experience.seal_experience_record(
    p_experience_id uuid,
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text,
    p_expected_revision bigint, p_sealed_payload jsonb
) RETURNS text LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    outcome text;
BEGIN
    PERFORM agent_experience.require_bounds(
        p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id);
    IF (p_sealed_payload = jsonb_build_object('sealed', p_sealed_payload ->> 'sealed')
        AND starts_with(p_sealed_payload ->> 'sealed', 'aexp-sealed:v1:')) IS NOT TRUE THEN
        RETURN 'Invalid';
    END IF;
    SELECT CASE WHEN deleted_at IS NOT NULL THEN 'Deleted'
                WHEN payload_version = 2 THEN 'AlreadySealed'
                WHEN payload_version <> 1 THEN 'Invalid'
                WHEN revision IS DISTINCT FROM p_expected_revision THEN 'StaleRevision'
                ELSE 'Sealed'
           END
      INTO outcome
      FROM agent_experience.experience_records
     WHERE experience_id = p_experience_id
       AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id]
           = ARRAY[p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id]
       FOR UPDATE;
    IF outcome = 'Sealed' THEN
        UPDATE agent_experience.experience_records
           SET payload = p_sealed_payload, payload_version = 2, task_id = '(sealed)',
               search_vector_sealed = search_vector
         WHERE experience_id = p_experience_id;
    END IF;
    RETURN coalesce(outcome, 'NotFound');
END $$;

REVOKE ALL ON FUNCTION agent_experience.seal_experience_record FROM PUBLIC;
