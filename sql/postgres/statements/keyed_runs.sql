-- name: by_scope_key!
scope_key = (SELECT agent_experience_python.scope_key($1::text[]))

-- name: keyed_run_columns!
key, version, run_id, task_id, subject, (extract(epoch FROM deadline_at) * 10000000)::bigint, state, holdout

-- name: read_run
SELECT @keyed_run_columns@ FROM agent_experience_python.keyed_runs WHERE @declared@ AND @by_scope_key@ AND key = $3

-- name: open_runs
SELECT @keyed_run_columns@
  FROM agent_experience_python.keyed_runs
 WHERE @declared@ AND @by_scope_key@ AND key > $4 AND state IS NOT NULL
   AND deadline_at <= coalesce($3::timestamptz, 'infinity')
 ORDER BY key LIMIT $5

-- name: run_subject_kept
-- $11 is the subject's digest, and $12 when the invocation began. As a subquery it runs before any row is locked.
(SELECT $11::text IS NULL OR agent_experience_python.subject_kept($1, $11, $12) WHERE @declared@)

-- name: add_run
INSERT INTO agent_experience_python.keyed_runs
       (scope, key, version, run_id, task_id, subject, deadline_at, state, holdout)
SELECT $1, $3, $4, $5, $6, $7, $8, $9, $10 WHERE @run_subject_kept@
ON CONFLICT DO NOTHING
RETURNING version

-- name: swap_run
UPDATE agent_experience_python.keyed_runs
   SET version = $4, run_id = $5, task_id = $6, subject = $7, deadline_at = $8, state = $9, holdout = $10
 WHERE @run_subject_kept@ AND @by_scope_key@ AND key = $3 AND version = $4::integer - 1
RETURNING version
