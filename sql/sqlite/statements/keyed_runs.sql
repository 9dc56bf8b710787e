-- name: read_run(fields, key)^
SELECT key, version, run_id, task_id, subject, deadline_at, state, holdout
  FROM keyed_runs
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND key = :key;

-- name: open_runs(fields, due, after, most)
SELECT key, version, run_id, task_id, subject, deadline_at, state, holdout
  FROM keyed_runs
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND key > :after AND state IS NOT NULL
   AND (:due IS NULL OR deadline_at <= :due)
 ORDER BY key
 LIMIT :most;

-- name: add_run(scope, key, version, run_id, task_id, subject, deadline, state, holdout)$
INSERT INTO keyed_runs VALUES (:scope, :key, :version, :run_id, :task_id, :subject, :deadline, :state, :holdout)
ON CONFLICT DO NOTHING
RETURNING version;

-- name: swap_run(scope, key, version, run_id, task_id, subject, deadline, state, holdout)$
UPDATE keyed_runs
   SET version = :version, run_id = :run_id, task_id = :task_id, subject = :subject, deadline_at = :deadline,
       state = :state, holdout = :holdout
 WHERE scope = :scope AND key = :key AND version = :version - 1
RETURNING version;
