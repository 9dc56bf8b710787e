-- name: installed_parts^
-- Read from the catalog, which any role may do, even one with no right to use our schemas.
WITH found AS (
    SELECT n.nspname || '.' || c.relname AS name, c.relowner,
           has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT') AS readable
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
     WHERE n.nspname IN ('agent_experience', 'agent_experience_python') AND c.relkind = 'r'
)
SELECT EXISTS (SELECT FROM found WHERE name = 'agent_experience.experience_records') AS has_records,
       EXISTS (SELECT FROM found WHERE name = 'agent_experience.experience_embeddings') AS has_embeddings,
       EXISTS (SELECT FROM found WHERE name = 'agent_experience.schema_versions') AS has_dotnet_journal,
       EXISTS (SELECT FROM found WHERE name = 'agent_experience_python.migrations') AS has_journal,
       EXISTS (SELECT FROM found WHERE name = 'agent_experience_python.migrations' AND readable) AS reads_journal,
       EXISTS (SELECT FROM found WHERE name = 'agent_experience.experience_records'
                                   AND pg_has_role(relowner, 'MEMBER')) AS acts_as_owner,
       (SELECT extversion FROM pg_extension WHERE extname = 'vector') AS pgvector;

-- name: journaled_scripts$
SELECT ARRAY(SELECT name FROM agent_experience_python.migrations);
