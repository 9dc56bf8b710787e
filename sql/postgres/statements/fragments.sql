-- In every statement that acts for a caller, $1 is the scope's six fields and $2 the authorization's bounds.
-- @name@ stands for the fragment of that name.

-- name: declared
-- Declares the bounds for the transaction. As a condition it runs once, before any row is read or written.
(SELECT concat(
    set_config('agent_experience.auth_tenant', ($2::text[])[1], true),
    set_config('agent_experience.auth_application', $2[2], true),
    set_config('agent_experience.auth_project', $2[3], true),
    set_config('agent_experience.auth_team', $2[4], true),
    set_config('agent_experience.auth_agent', $2[5], true),
    set_config('agent_experience.auth_user', $2[6], true),
    set_config('agent_experience.auth_set', 'on', true),
    ($1::text[])[1]
) IS NOT NULL)

-- name: declare_bounds
SELECT @declared@

-- name: scope_columns!
tenant_id, application_id, project_id, team_id, agent_id, user_id

-- name: scope_values!
($1::text[])[1], ($1::text[])[2], ($1::text[])[3], ($1::text[])[4], ($1::text[])[5], ($1::text[])[6]

-- name: same_scope!
-- For a row `r` that is found by its key. To find rows by their scope, use @in_scope@, which an index can serve.
ARRAY[r.tenant_id, r.application_id, r.project_id, r.team_id, r.agent_id, r.user_id] = $1::text[]

-- name: record_columns!
-- The table takes instants, such as infinity, that no library can hold.
r.experience_id, r.source_run_id, @task_id@, r.status, r.reuse_confidence, r.supporting_validations,
r.contradictions, r.revision,
(extract(epoch FROM least(greatest(r.created_at, '0001-01-01Z'), '9999-12-31 23:59:59.999999Z')) * 10000000)::bigint,
(extract(epoch FROM least(greatest(r.updated_at, '0001-01-01Z'), '9999-12-31 23:59:59.999999Z')) * 10000000)::bigint,
CASE r.payload_version WHEN 2 THEN r.payload ->> 'sealed' ELSE r.payload::text END

-- name: task_id!
-- Null marks a sealed row.
CASE WHEN r.payload_version <> 2 THEN r.task_id END

-- name: readable!
r.deleted_at IS NULL AND r.payload_version <= 2

-- name: sealed!
(r.deleted_at IS NULL AND r.payload_version = 2)

-- name: catalog
-- What is here, and what this role may use. It reads no table of either schema.
WITH tables AS (
    SELECT nspname || '.' || relname AS name,
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS usable
      FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
     WHERE nspname IN ('agent_experience', 'agent_experience_python') AND relkind = 'r'
)
SELECT ARRAY(SELECT name FROM tables), ARRAY(SELECT name FROM tables WHERE usable),
       EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
                WHERE nspname = 'agent_experience' AND proname = 'search_experience_text' AND pronargs = 13
                  AND has_function_privilege(p.oid, 'EXECUTE')),
       EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace
                WHERE nspname = 'agent_experience_python' AND proname = 'read_nearest'
                  AND has_schema_privilege(n.oid, 'USAGE') AND has_function_privilege(p.oid, 'EXECUTE')),
       coalesce((SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'), '')

-- name: applied_scripts
SELECT name FROM agent_experience_python.migrations
