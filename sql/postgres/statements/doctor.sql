-- name: server_facts^
-- Objects are found by joins, since looking one up by name fails in a schema that the role may not use.
SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
       current_setting('server_version_num')::integer / 10000 AS major,
       current_setting('server_encoding') AS encoding,
       quote_ident(me.rolname) AS role,
       me.rolname AS role_name,
       me.rolsuper OR me.rolbypassrls AS bypasses_security,
       EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') AS pgvector_available,
       (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector') AS vector_schema,
       (SELECT has_schema_privilege(extnamespace, 'USAGE') FROM pg_extension WHERE extname = 'vector')
           AS uses_vector_schema,
       ARRAY(SELECT p.proname::text FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
              WHERE n.nspname = 'agent_experience' AND has_function_privilege(p.oid, 'EXECUTE')) AS executable,
       EXISTS (SELECT FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
                WHERE n.nspname = 'agent_experience' AND p.proname = 'search_experience_text'
                  AND p.pronargs = 13) AS has_search
  FROM pg_roles me
 WHERE me.rolname = current_user;

-- name: table_security
SELECT n.nspname || '.' || c.relname AS name, c.relrowsecurity AS secured
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
 WHERE n.nspname IN ('agent_experience', 'agent_experience_python') AND c.relkind = 'r'
   AND c.relname NOT IN ('schema_versions', 'migrations')
 ORDER BY 1;

-- name: missing_privileges
-- $1 to $4 are the kind, object, privilege and column of each one wanted. An absent object is passed over.
WITH wanted (kind, target, privilege, field) AS (
    SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::text[])
), on_tables AS MATERIALIZED (  -- Or a column could be looked for in a table that the join rejects.
    SELECT c.oid, n.nspname || '.' || c.relname AS target, w.privilege, w.field
      FROM wanted w
      JOIN (pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace)
        ON c.relkind IN ('r', 'v')
       AND (w.kind = 'TABLE' AND n.nspname || '.' || c.relname = w.target
            OR w.kind = 'ALL TABLES IN SCHEMA' AND n.nspname = w.target)
)
SELECT w.privilege, w.target
  FROM wanted w JOIN pg_namespace n ON w.kind = 'SCHEMA' AND n.nspname = w.target
 WHERE CASE WHEN w.kind = 'SCHEMA' THEN NOT has_schema_privilege(n.oid, w.privilege) END
UNION
SELECT w.privilege, w.target
  FROM wanted w
  JOIN (pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace)
    ON w.kind = 'FUNCTION' AND n.nspname || '.' || p.proname = w.target
 WHERE NOT has_function_privilege(p.oid, 'EXECUTE')
UNION
SELECT privilege, target
  FROM on_tables
 WHERE CASE WHEN field = '' THEN NOT has_table_privilege(oid, privilege)
            ELSE NOT has_column_privilege(oid, field, privilege)
       END
 ORDER BY 2, 1;

-- name: replication_facts^
-- `position` is how far this server's log is written, or on a standby replayed.
SELECT (SELECT system_identifier FROM pg_control_system()) AS cluster,
       current_database() AS database,
       pg_is_in_recovery() AS standby,
       CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_flush_lsn() END AS position,
       CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() END AS paused;
