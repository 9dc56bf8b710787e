-- name: erased_record(record)^
SELECT source_run_id, lesson, status <> 'Revoked' AND verdict = 'Verified', verdict = 'Failed'
  FROM (SELECT source_run_id, lesson, status, json_extract(CAST(payload AS TEXT), '$.outcome.status') AS verdict
          FROM records JOIN payloads USING (record) WHERE record = :record);

-- name: feedback_naming(id)
SELECT feedback_id FROM reuse_feedback_exposures WHERE experience_id = :id;

-- Erasing a record runs each statement `entomb_N_…` in the order of N. The guards want the tombstone first.

-- name: entomb_0_words(record)!
DELETE FROM words
 WHERE (scope, word, created_at, record) IN (
       SELECT scope, word.value, created_at, record
         FROM payloads JOIN records USING (record), json_each(payloads.words) AS word WHERE record = :record);

-- name: entomb_1_record(record, at)!
UPDATE records
   SET status = 'Deleted', task_id = '(deleted)', source_run_id = '00000000-0000-0000-0000-000000000000',
       reuse_confidence = 0, supporting_validations = 0, contradictions = 0, revision = revision + 1,
       created_at = :at, updated_at = :at, lesson = 0, has_fix = 0, model_authored = 0, metadata = '{}', subject = NULL
 WHERE record = :record;

-- name: entomb_2_payload(record)!
DELETE FROM payloads WHERE record = :record;

-- name: entomb_2_evidence(record)!
DELETE FROM confidence_evidence WHERE record = :record;

-- name: entomb_2_exposures(id)!
DELETE FROM reuse_feedback_exposures WHERE experience_id = :id;

-- name: entomb_3_feedback(feedback)!
DELETE FROM reuse_feedback
 WHERE feedback_id IN (SELECT value FROM json_each(:feedback))
   AND NOT EXISTS (SELECT 1 FROM reuse_feedback_exposures AS kept WHERE kept.feedback_id = reuse_feedback.feedback_id);

-- name: entomb_4_grant_events(record)!
DELETE FROM grant_events WHERE grant_id IN (SELECT grant_id FROM grants WHERE record = :record);

-- name: entomb_5_grants(record)!
DELETE FROM grants WHERE record = :record;

-- name: entomb_6_events(record)!
DELETE FROM lifecycle_events WHERE record = :record;

-- name: entomb_6_vector(record)!
DELETE FROM vectors WHERE record = :record;

-- name: entomb_6_injections(record)!
DELETE FROM injections WHERE record = :record;

-- name: entomb_6_assignments(id)!
DELETE FROM holdout_assignments WHERE experience_id = :id;

-- name: entomb_6_trial_lessons(id)!
DELETE FROM trial_lessons WHERE experience_id = :id;

-- name: entomb_7_tally(scope, lesson, verified, failed)!
UPDATE lessons SET verified = verified - :verified, failed = failed - :failed WHERE scope = :scope AND lesson = :lesson;

-- name: entomb_8_lesson(scope, lesson)!
DELETE FROM lessons
 WHERE scope = :scope AND lesson = :lesson
   AND NOT EXISTS (SELECT 1 FROM records WHERE scope = :scope AND lesson = :lesson);

-- Erasing a run, with or without a record, runs each statement `forget_run_…`.

-- name: forget_run_key(scope, run_id)!
DELETE FROM keyed_runs WHERE run_id = :run_id AND +scope = :scope;

-- name: forget_run_trial(scope, run_id)!
DELETE FROM trial_runs WHERE scope = :scope AND run_id = :run_id;

-- name: forget_run_lessons(scope, run_id)!
DELETE FROM trial_lessons WHERE scope = :scope AND run_id = :run_id;

-- name: forget_run_assignments(scope, run_id)!
DELETE FROM holdout_assignments WHERE scope = :scope AND run_id = :run_id;

-- name: forget_run_providers(scope, run_id)!
DELETE FROM provider_assignments WHERE scope = :scope AND run_id = :run_id;

-- name: forget_run_verdicts(scope)!
DELETE FROM benefit_views WHERE scope = :scope;

-- name: forget_run_bytes()!
UPDATE scrubbing SET erasures = erasures + 1;

-- name: scrub_due()$
SELECT erasures FROM scrubbing WHERE erasures > scrubbed;

-- name: scrub_done(erasures)!
UPDATE scrubbing SET scrubbed = max(scrubbed, :erasures);

-- name: numbered_scopes()
SELECT scope, fields FROM scopes;

-- name: records_due(scopes, digest, before, most)
SELECT fields, experience_id
  FROM (SELECT scope, experience_id, created_at FROM records
         WHERE subject = :digest AND +scope IN (SELECT value FROM json_each(:scopes))
         UNION ALL
        SELECT scope, experience_id, created_at FROM records INDEXED BY records_by_age
         WHERE scope IN (SELECT value FROM json_each(:scopes)) AND created_at < :before AND status <> 'Deleted'
         ORDER BY created_at, experience_id LIMIT :most)
 CROSS JOIN scopes USING (scope);

-- name: runs_due(scopes, subject, before)
-- A subject's runs, or those whose deadline lies before an instant. No age takes a run that is still open.
WITH chosen AS (SELECT value FROM json_each(:scopes))
SELECT scope, run_id FROM keyed_runs WHERE scope IN chosen AND subject = :subject
 UNION
SELECT scope, run_id FROM keyed_runs WHERE scope IN chosen AND state IS NULL AND deadline_at < :before
 UNION
SELECT scope, run_id FROM trial_runs WHERE scope IN chosen AND subject = :subject
 UNION
SELECT scope, run_id FROM trial_runs AS trial
 WHERE scope IN chosen AND deadline_at < :before AND NOT EXISTS (
       SELECT 1 FROM keyed_runs WHERE run_id = trial.run_id AND +scope = trial.scope AND state IS NOT NULL);

-- name: mark_subject(digest, scope, subtree, at)!
INSERT INTO erased_subjects VALUES (:digest, :scope, :subtree, :at) ON CONFLICT DO NOTHING;

-- name: erasures_since(digest, began)
SELECT fields, subtree FROM erased_subjects CROSS JOIN scopes USING (scope) WHERE subject = :digest AND erased_at >= :began;

-- name: tombstones_among(ids, fields)
SELECT experience_id
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 WHERE status = 'Deleted' AND scope = (SELECT scope FROM scopes WHERE fields = :fields);
