-- name: erasure_destroys_key
SELECT set_config('agent_experience.erasure_destroys_key', $3, true) WHERE @declared@

-- name: sealed_runs_due
-- The parameters are those of `count_runs_due`.
SELECT scope, run_id FROM agent_experience_python.keyed_runs
  JOIN agent_experience_python.runs_due($1, $3, $4, $5) USING (scope, run_id)
 WHERE @declared@ AND starts_with(state, 'aexp-sealed:v1:')

-- name: plain_records!
-- $3 says whether the subtree counts.
agent_experience.experience_records
 WHERE @declared@ AND deleted_at IS NULL AND payload_version = 1
   AND tenant_id = ($1::text[])[1] AND application_id = $1[2] AND project_id = $1[3]
   AND (team_id IS NOT DISTINCT FROM $1[4] OR $3::boolean AND $1[4] IS NULL)
   AND (agent_id IS NOT DISTINCT FROM $1[5] OR $3 AND $1[5] IS NULL)
   AND (user_id IS NOT DISTINCT FROM $1[6] OR $3 AND $1[6] IS NULL)

-- name: own_plain_runs
SELECT scope, key FROM agent_experience_python.keyed_runs
 WHERE @declared@ AND task_id <> '(sealed)' AND agent_experience_python.under(scope, $1, $3)

-- name: own_plain_runs_absent
SELECT NULL::text[], NULL::text WHERE @declared@ AND $3::boolean AND false

-- name: count_plain
SELECT (SELECT count(*) FROM @plain_records@), (SELECT count(*) FROM (@own_plain_runs@) runs)

-- name: records_to_seal
-- From the instant $5 on, unless it is null, so that a batch does not pass again over what is sealed.
SELECT ARRAY[@scope_columns@], experience_id, created_at::text FROM @plain_records@
   AND created_at >= coalesce($5::text::timestamptz, '-infinity')
 ORDER BY experience_records.created_at, experience_id LIMIT $4

-- name: runs_to_seal
SELECT * FROM (@own_plain_runs@) runs LIMIT $4

-- name: read_to_seal
SELECT task_id, payload::text, revision, @own_note@ FROM agent_experience.experience_records r
 WHERE @declared@ AND experience_id = $3 AND @same_scope@ AND deleted_at IS NULL AND payload_version = 1
   FOR UPDATE

-- name: seal_record
SELECT agent_experience.seal_experience_record($3, @scope_values@, $4, jsonb_build_object('sealed', $5::text))
 WHERE @declared@

-- name: seal_note
SELECT agent_experience_python.seal_note($1, $3, $4) WHERE @declared@

-- name: plain_content_hash
SELECT content_hash FROM agent_experience.experience_embeddings r
 WHERE @declared@ AND experience_id = $3 AND @same_scope@ AND NOT starts_with(content_hash, 'keyed:')

-- name: key_content_hash!
UPDATE agent_experience.experience_embeddings r SET content_hash = $4
 WHERE @declared@ AND experience_id = $3 AND @same_scope@
