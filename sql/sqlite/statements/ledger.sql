-- name: standing(fields, id)^
SELECT status, revision, record, scope
  FROM records
 WHERE experience_id = :id AND scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: event_place(event_id)^
SELECT record, applied_revision, fields
  FROM lifecycle_events JOIN records USING (record) JOIN scopes USING (scope)
 WHERE event_id = :event_id;

-- name: events_after(record, after, most)
SELECT event_id, experience_id, prior_status, current_status, reason, producer, occurred_at,
       applied_revision - 1, replacement_experience_id, recorded_at, applied_revision, actor,
       confidence_evidence_id, confidence_kind, confidence_source, confidence_run_id,
       confidence_verification_round_id, confidence_reviewer_identity, confidence_rule_version,
       prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations,
       prior_contradictions, new_contradictions, confidence_detail, confidence_assessment_id, confidence_admission
  FROM lifecycle_events JOIN records USING (record)
 WHERE record = :record AND applied_revision > :after
 ORDER BY applied_revision
 LIMIT :most;

-- name: leads_to(start, goal)$
-- UNION drops what it has seen, so the walk ends even on a loop.
WITH RECURSIVE chain (id) AS (
    SELECT :start
     UNION
    SELECT replacement_experience_id
      FROM chain JOIN records ON experience_id = id JOIN lifecycle_events USING (record)
     WHERE replacement_experience_id IS NOT NULL
)
SELECT EXISTS (SELECT 1 FROM chain WHERE id = :goal);

-- name: log_event(event_id, record, prior_status, current_status, reason, producer, occurred_at, now, revision, actor, replacement, evidence_id, kind, source, run_id, verification_round_id, reviewer_identity, rule_version, prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations, prior_contradictions, new_contradictions, detail, assessment_id, admission)!
INSERT INTO lifecycle_events (
    event_id, record, prior_status, current_status, reason, producer, occurred_at, recorded_at,
    applied_revision, actor, replacement_experience_id,
    confidence_evidence_id, confidence_kind, confidence_source, confidence_run_id,
    confidence_verification_round_id, confidence_reviewer_identity, confidence_rule_version,
    prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations,
    prior_contradictions, new_contradictions, confidence_detail, confidence_assessment_id, confidence_admission
)
VALUES (
    :event_id, :record, :prior_status, :current_status, :reason, :producer, :occurred_at, :now,
    :revision, :actor, :replacement,
    :evidence_id, :kind, :source, :run_id, :verification_round_id, :reviewer_identity, :rule_version,
    :prior_reuse_confidence, :new_reuse_confidence, :prior_supporting_validations, :new_supporting_validations,
    :prior_contradictions, :new_contradictions, :detail, :assessment_id, :admission
);

-- name: move_record(record, status, revision, now, new_reuse_confidence, new_supporting_validations, new_contradictions)!
UPDATE records
   SET status = :status, revision = :revision, updated_at = coalesce(:now, updated_at),
       reuse_confidence = coalesce(:new_reuse_confidence, reuse_confidence),
       supporting_validations = coalesce(:new_supporting_validations, supporting_validations),
       contradictions = coalesce(:new_contradictions, contradictions)
 WHERE record = :record;

-- name: uncount_run(record)!
UPDATE lessons
   SET verified = verified - 1
 WHERE (scope, lesson) = (
    SELECT scope, lesson
      FROM records JOIN payloads USING (record)
     WHERE record = :record AND json_extract(CAST(payload AS TEXT), '$.outcome.status') = 'Verified'
 );

-- name: drop_vector(record)!
DELETE FROM vectors WHERE record = :record;

-- name: kin(fields, id, statuses, after, most)
SELECT other.experience_id, other.status, other.revision, json_extract(CAST(payload AS TEXT), '$.taskSummary')
  FROM records AS this
 CROSS JOIN records AS other ON other.scope = this.scope AND other.lesson = this.lesson
 CROSS JOIN payloads ON payloads.record = other.record
 WHERE this.experience_id = :id AND this.scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND other.experience_id > :after AND other.status IN (SELECT value FROM json_each(:statuses))
 ORDER BY other.experience_id
 LIMIT :most;
