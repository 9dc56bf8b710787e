-- name: find_scope(fields)^
SELECT scope, epoch, slots, wordings FROM scopes WHERE fields = :fields;

-- name: add_scope(fields)$
INSERT INTO scopes (fields) VALUES (:fields) RETURNING scope;

-- name: add_record(experience_id, scope, source_run_id, task_id, status, confidence, supporting, contradictions, revision, created_at, updated_at, lesson, has_fix, model_authored, metadata, subject)$
-- Returns nothing if the ID is taken, in any scope.
INSERT INTO records (
    experience_id, scope, source_run_id, task_id, status, reuse_confidence, supporting_validations,
    contradictions, revision, created_at, updated_at, lesson, has_fix, model_authored, metadata, subject
)
VALUES (
    :experience_id, :scope, :source_run_id, :task_id, :status, :confidence, :supporting,
    :contradictions, :revision, :created_at, :updated_at, :lesson, :has_fix, :model_authored, :metadata, :subject
)
ON CONFLICT (experience_id) DO NOTHING
RETURNING record;

-- name: add_payload(record, words, note, payload)!
INSERT INTO payloads (record, words, note, payload) VALUES (:record, :words, :note, :payload);

-- name: add_event(event_id, record, prior_status, current_status, reason, producer, occurred_at, recorded_at, applied_revision, actor)!
INSERT INTO lifecycle_events (
    event_id, record, prior_status, current_status, reason, producer, occurred_at, recorded_at,
    applied_revision, actor
)
VALUES (
    :event_id, :record, :prior_status, :current_status, :reason, :producer, :occurred_at, :recorded_at,
    :applied_revision, :actor
);

-- name: promotable(experience_id, scope, revision)$
SELECT record
  FROM records
 WHERE experience_id = :experience_id AND scope = :scope AND status = 'Candidate' AND revision = :revision - 1;

-- name: promote(record, status, revision, now)!
UPDATE records SET status = :status, revision = :revision, updated_at = :now WHERE record = :record;

-- name: get_records(ids, fields)
SELECT experience_id, source_run_id, task_id, status, reuse_confidence, supporting_validations,
       contradictions, revision, created_at, updated_at, payload, note, last_injected_at, injection_count
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
  JOIN payloads USING (record)
  LEFT JOIN injections USING (record)
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: listing_ids(fields, status, at, id, most)
-- The rest of one instant, then what is older: each is one range of the index.
SELECT * FROM (
    SELECT -created_at, experience_id FROM records INDEXED BY records_by_status
     WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND status = :status
       AND created_at = :at AND experience_id > :id
     ORDER BY experience_id LIMIT :most)
UNION ALL
SELECT * FROM (
    SELECT -created_at, experience_id FROM records INDEXED BY records_by_status
     WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND status = :status
       AND created_at < :at
     ORDER BY created_at DESC, experience_id LIMIT :most);

-- name: listing_ids_of_task(fields, task_id, status, at, id, most)
SELECT * FROM (
    SELECT -created_at, experience_id FROM records INDEXED BY records_by_task
     WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND task_id = :task_id AND status = :status
       AND created_at = :at AND experience_id > :id
     ORDER BY experience_id LIMIT :most)
UNION ALL
SELECT * FROM (
    SELECT -created_at, experience_id FROM records INDEXED BY records_by_task
     WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND task_id = :task_id AND status = :status
       AND created_at < :at
     ORDER BY created_at DESC, experience_id LIMIT :most);

-- name: listing_run_counts(ids)
SELECT experience_id, verified, failed
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 CROSS JOIN lessons USING (scope, lesson);

-- name: count_injection(ids, fields, at)!
INSERT INTO injections (record, last_injected_at, injection_count)
SELECT record, :at, 1
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND status <> 'Deleted'
ON CONFLICT (record) DO UPDATE
   SET last_injected_at = max(last_injected_at, excluded.last_injected_at),
       injection_count = min(injection_count, 9223372036854775806) + 1;
