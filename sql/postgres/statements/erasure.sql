-- name: purge_record
SELECT purged.*
  FROM (SELECT WHERE @declared@ OFFSET 0) bounds,
       agent_experience.purge_experience_record($3, @scope_values@, $4, $5) purged

-- name: own_records_of_subject!
-- In this and the next statements $3 to $5 are: whether the subtree counts, a subject's digest, and a cutoff.
SELECT scope, experience_id FROM agent_experience_python.notes
 WHERE @declared@ AND subject = $4 AND agent_experience_python.under(scope, $1, $3)

-- name: own_records_of_subject_absent!
SELECT NULL::text[], NULL::uuid WHERE $4::text IS NOT NULL AND false

-- name: records_older
-- Plain equalities, so that a narrow scope is found by an index and not among its project's records.
SELECT ARRAY[@scope_columns@] AS scope, experience_id FROM agent_experience.experience_records
 WHERE @declared@ AND deleted_at IS NULL AND created_at < $5::timestamptz
   AND tenant_id = ($1::text[])[1] AND application_id = $1[2] AND project_id = $1[3]
   AND (team_id = $1[4] OR $1[4] IS NULL AND ($3::boolean OR team_id IS NULL))
   AND (agent_id = $1[5] OR $1[5] IS NULL AND ($3 OR agent_id IS NULL))
   AND (user_id = $1[6] OR $1[6] IS NULL AND ($3 OR user_id IS NULL))

-- name: records_due!
(@records_older@ ORDER BY created_at, experience_id LIMIT $6) UNION ALL (@own_records_of_subject@ LIMIT $6)

-- name: count_records_due
SELECT count(*) FROM (@records_older@ UNION ALL @own_records_of_subject@) due

-- name: count_runs_due
SELECT count(*) FROM agent_experience_python.runs_due($1, $3, $4, $5) WHERE @declared@

-- name: erase_runs
SELECT scope, run_id FROM agent_experience_python.erase_runs($1, $3, $4, $5, $6, $7) WHERE @declared@

-- name: subject_kept
SELECT agent_experience_python.subject_kept($1, $3, $4) WHERE @declared@
