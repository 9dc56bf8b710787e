-- Whoever migrates acts as the tables' owner, since the functions that run as that owner must reach every table.
DO $$
DECLARE
    owner_name name := coalesce(
        (SELECT pg_get_userbyid(c.relowner) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
          WHERE n.nspname = 'agent_experience' AND c.relname = 'experience_records'),
        (SELECT pg_get_userbyid(nspowner) FROM pg_namespace WHERE nspname = 'agent_experience_python'),
        current_user);
BEGIN
    IF NOT pg_has_role(owner_name, 'MEMBER') THEN
        RAISE insufficient_privilege
            USING MESSAGE = format('the tables belong to %I: migrate as that role', owner_name);
    END IF;
    IF to_regnamespace('agent_experience_python') IS NULL THEN
        EXECUTE format('CREATE SCHEMA agent_experience_python AUTHORIZATION %I', owner_name);
    END IF;
    PERFORM set_config('role', owner_name, true);
    CREATE TABLE IF NOT EXISTS agent_experience_python.migrations (
        name text PRIMARY KEY,
        applied_at timestamptz NOT NULL DEFAULT clock_timestamp()
    );
    -- Where another library made the contract's schema, that schema and its privileges are left to it.
    PERFORM set_config('agent_experience_python.keeps_contract', (
        to_regclass('agent_experience.schema_versions') IS NULL
        AND (to_regclass('agent_experience.experience_records') IS NULL
             OR EXISTS (SELECT FROM agent_experience_python.migrations WHERE name LIKE 'contract/%'))
    )::text, true);
END $$;
