-- A transaction declares its caller's bounds in settings: '=value', or '' for unrestricted.
CREATE FUNCTION agent_experience.rls_bound(field text) RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN current_setting('agent_experience.auth_set', true) = 'on'
             AND starts_with(current_setting('agent_experience.auth_' || field, true), '=')
            THEN substr(current_setting('agent_experience.auth_' || field, true), 2)
       END;

CREATE FUNCTION agent_experience.rls_unbounded(field text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(current_setting('agent_experience.auth_set', true) = 'on' AND field <> 'tenant'
                AND current_setting('agent_experience.auth_' || field, true) = '', false);

-- Inlined into every policy, so it reads each setting once and calls no helper. The coalesce also hides the
-- seven tests from the planner, which would multiply their selectivities and expect no rows.
CREATE FUNCTION agent_experience.rls_scope_admits(
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text
) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(
    current_setting('agent_experience.auth_tenant', true) = '=' || p_tenant_id
    AND current_setting('agent_experience.auth_set', true) = 'on'
    AND current_setting('agent_experience.auth_application', true) = ANY (ARRAY['', '=' || p_application_id])
    AND current_setting('agent_experience.auth_project', true) = ANY (ARRAY['', '=' || p_project_id])
    AND current_setting('agent_experience.auth_team', true) = ANY (ARRAY['', '=' || p_team_id])
    AND current_setting('agent_experience.auth_agent', true) = ANY (ARRAY['', '=' || p_agent_id])
    AND current_setting('agent_experience.auth_user', true) = ANY (ARRAY['', '=' || p_user_id]),
    false);

-- The ID and owner scope of each record that is lent to a scope inside the bounds. A policy runs this at most
-- once a statement, on meeting a row outside the bounds. PL/pgSQL keeps its query out of that statement's plan.
CREATE FUNCTION agent_experience.rls_granted_keys() RETURNS SETOF text[] LANGUAGE plpgsql STABLE ROWS 10 AS $$
BEGIN
    RETURN QUERY
    SELECT ARRAY[experience_id::text, tenant_id, application_id, project_id, team_id, agent_id, user_id]
      FROM agent_experience.experience_grants
     WHERE recipient_tenant_id = agent_experience.rls_bound('tenant')
       AND revoked_at IS NULL AND expires_at > clock_timestamp()
       AND agent_experience.rls_scope_admits(recipient_tenant_id, recipient_application_id, recipient_project_id,
                                             recipient_team_id, recipient_agent_id, recipient_user_id);
END $$;

CREATE FUNCTION agent_experience.rls_record_live(
    p_experience_id uuid,
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text
) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM agent_experience.experience_records
         WHERE experience_id = p_experience_id AND deleted_at IS NULL
           AND ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id]
               = ARRAY[p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id]);
END $$;

CREATE FUNCTION agent_experience.rls_access_grant_live(
    p_grant_id uuid, p_experience_id uuid, p_owner text[], p_recipient text[]
) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM agent_experience.experience_grants
         WHERE grant_id = p_grant_id AND experience_id = p_experience_id
           AND revoked_at IS NULL AND expires_at > clock_timestamp()
           AND p_owner = ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id]
           AND p_recipient = ARRAY[recipient_tenant_id, recipient_application_id, recipient_project_id,
                                   recipient_team_id, recipient_agent_id, recipient_user_id]);
END $$;

-- For functions that run as the owner, whom no policy binds. Only an administrator may declare nothing.
CREATE FUNCTION agent_experience.require_bounds(
    p_tenant_id text, p_application_id text, p_project_id text, p_team_id text, p_agent_id text, p_user_id text
) RETURNS void LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('agent_experience.auth_set', true) = 'on' THEN
        IF NOT agent_experience.rls_scope_admits(
            p_tenant_id, p_application_id, p_project_id, p_team_id, p_agent_id, p_user_id
        ) THEN
            RAISE insufficient_privilege USING MESSAGE = 'the scope is outside the declared bounds';
        END IF;
    ELSIF EXISTS (
        SELECT FROM pg_class records, pg_roles login
         WHERE records.oid = 'agent_experience.experience_records'::regclass AND records.relrowsecurity
           AND login.rolname = session_user AND NOT login.rolbypassrls
           AND NOT pg_has_role(login.oid, records.relowner, 'MEMBER')
    ) THEN
        RAISE insufficient_privilege USING MESSAGE = 'row-level security is on, and no bounds are declared';
    END IF;
END $$;

-- Said outright, for a database whose default privileges withhold it.
GRANT EXECUTE ON FUNCTION
    agent_experience.rls_bound, agent_experience.rls_unbounded, agent_experience.rls_scope_admits,
    agent_experience.rls_granted_keys, agent_experience.rls_record_live, agent_experience.rls_access_grant_live
    TO PUBLIC;
