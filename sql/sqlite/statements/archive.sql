-- name: all_scopes()
SELECT fields FROM scopes ORDER BY scope;

-- name: ids_after(fields, created_at, id, most)
SELECT experience_id
  FROM records
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND created_at >= :created_at AND (created_at, experience_id) > (:created_at, :id) AND status <> 'Deleted'
 ORDER BY created_at, experience_id
 LIMIT :most;

-- Each statement `history_N_TABLE` gives some records' rows of a PostgreSQL table, less its scope columns.
-- They are written in the order of N. `belongs_to` is the record without which a row is not written.

-- name: history_0_experience_records(last, fields)
-- The scope's tombstones go with its last batch.
SELECT experience_id, source_run_id, task_id, status, reuse_confidence, supporting_validations, contradictions,
       revision, created_at, updated_at, updated_at AS deleted_at, 1 AS payload_version, '{}' AS payload
  FROM records
 WHERE :last AND scope = (SELECT scope FROM scopes WHERE fields = :fields) AND status = 'Deleted';

-- name: history_1_lifecycle_events(ids)
SELECT experience_id AS belongs_to, experience_id, lifecycle_events.*, applied_revision - 1 AS expected_revision
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN lifecycle_events USING (record);

-- name: history_2_confidence_evidence(ids)
SELECT experience_id AS belongs_to, experience_id, confidence_evidence.*
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN confidence_evidence USING (record);

-- name: history_2_experience_injections(ids)
SELECT experience_id AS belongs_to, experience_id, last_injected_at, injection_count
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN injections USING (record);

-- name: history_3_keyed_runs(last, fields)
-- These belong to the scope, so they go with its last batch.
SELECT key, version, run_id, task_id, subject, deadline_at, state, holdout
  FROM keyed_runs
 WHERE :last AND scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: history_4_experience_holdout_assignments(ids)
SELECT experience_id AS belongs_to, run_id, experience_id, revision, arm, assigned_at
  FROM json_each(:ids) AS wanted
 CROSS JOIN holdout_assignments ON experience_id = wanted.value;

-- name: history_4_trial_lessons(ids)
SELECT experience_id AS belongs_to, run_id, lesson, experience_id, assigned_at
  FROM json_each(:ids) AS wanted
 CROSS JOIN trial_lessons ON experience_id = wanted.value;

-- name: history_5_experience_provider_holdout_assignments(last, fields)
SELECT run_id, provider_key, arm, assigned_at
  FROM provider_assignments
 WHERE :last AND scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: history_5_trial_runs(last, fields)
SELECT run_id, subject, deadline_at, model, arm, assigned_at, outcome, failed_calls, tool_calls, tokens
  FROM trial_runs
 WHERE :last AND scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: history_6_erased_subjects(last, fields)
SELECT subject, subtree, erased_at
  FROM erased_subjects
 WHERE :last AND scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: history_7_reuse_feedback(ids, last, fields)
-- A submission comes with each of its exposures. Those of records outside the scope go with its last batch.
SELECT experience_id AS belongs_to, feedback_id, run_id, run_outcome, claimed_benefit, benefit,
       attribution_source, reviewer_identity, assessment_id, evaluator_id, verification_round_id, rationale,
       '{' || trim(evidence_ids, '[]') || '}' AS evidence_ids, attributed_at, measure_kind, measure_value,
       trial_label, observed_at, recorded_at
  FROM reuse_feedback AS feedback JOIN reuse_feedback_exposures AS exposure USING (feedback_id)
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND (experience_id IN (SELECT value FROM json_each(:ids)) OR :last AND NOT EXISTS (
        SELECT 1 FROM records WHERE experience_id = exposure.experience_id AND scope = feedback.scope));

-- name: history_8_reuse_feedback_exposures(ids, last, fields)
SELECT experience_id AS belongs_to, exposure.*
  FROM reuse_feedback AS feedback JOIN reuse_feedback_exposures AS exposure USING (feedback_id)
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND (experience_id IN (SELECT value FROM json_each(:ids)) OR :last AND NOT EXISTS (
        SELECT 1 FROM records WHERE experience_id = exposure.experience_id AND scope = feedback.scope));

-- name: history_9_experience_grants(ids)
SELECT experience_id AS belongs_to, experience_id, grant_id, fields AS recipient_scope, reason,
       administrator_principal_id, issued_at, expires_at, revoked_at, revocation_reason, disclosure,
       approach_arguments, recipe_excerpts
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN grants USING (record) JOIN scopes ON scopes.scope = recipient;

-- name: history_9_experience_grant_events(ids)
SELECT experience_id AS belongs_to, experience_id, fields AS recipient_scope, disclosure, grant_events.*
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN grants USING (record) JOIN grant_events USING (grant_id) JOIN scopes ON scopes.scope = recipient;

-- name: history_9_experience_grant_access(last, fields)
SELECT access_id, grant_id, experience_id, record_revision, disclosure, fields AS recipient_scope, principal_id,
       correlation_id, occurred_at, recorded_at
  FROM grant_access JOIN scopes ON scopes.scope = recipient
 WHERE :last AND grant_access.scope = (SELECT scope FROM scopes WHERE fields = :fields);
