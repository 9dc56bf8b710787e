-- name: all_scopes()
SELECT fields FROM scopes ORDER BY scope;

-- name: ids_after(fields, created_at, id, most)
SELECT experience_id
  FROM records
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND created_at >= :created_at AND (created_at, experience_id) > (:created_at, :id)
 ORDER BY created_at, experience_id
 LIMIT :most;

-- Each statement `history_N_TABLE` gives some records' rows of a PostgreSQL table, less its scope columns.
-- They are written in the order of N. `belongs_to` is the record without which a row is not written.

-- name: history_1_lifecycle_events(ids)
SELECT experience_id AS belongs_to, experience_id, lifecycle_events.*, applied_revision - 1 AS expected_revision
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN lifecycle_events USING (record);

-- name: history_2_experience_injections(ids)
SELECT experience_id AS belongs_to, experience_id, last_injected_at, injection_count
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN injections USING (record);

-- name: history_3_keyed_runs(last, fields)
-- These belong to the scope, so they go with its last batch.
SELECT key, version, run_id, task_id, subject, deadline_at, state
  FROM keyed_runs
 WHERE :last AND scope = (SELECT scope FROM scopes WHERE fields = :fields);
