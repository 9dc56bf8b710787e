-- name: lock_records
-- In ID order, so that two writers never wait for each other.
SELECT r.experience_id, sealed
  FROM (SELECT DISTINCT id FROM unnest((SELECT $3::uuid[])) id ORDER BY id) wanted,
       LATERAL (SELECT experience_id, @sealed@ AS sealed FROM agent_experience.experience_records r
                 WHERE experience_id = wanted.id AND @same_scope@ OFFSET 0 FOR UPDATE) r
 WHERE @declared@

-- name: standing_of!
-- A record of a later format is out of our reach, but its tombstone is not.
SELECT status, revision, @sealed@ AS sealed FROM agent_experience.experience_records r
 WHERE @same_scope@ AND (payload_version <= 2 OR deleted_at IS NOT NULL) AND experience_id

-- name: event_update!
confidence_evidence_id, confidence_kind, confidence_source, confidence_run_id,
confidence_verification_round_id, confidence_reviewer_identity, confidence_rule_version,
prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations,
prior_contradictions, new_contradictions, confidence_detail, confidence_assessment_id, confidence_admission

-- name: event_row!
ROW(r.event_id::text, r.experience_id::text, r.prior_status, r.current_status, r.reason, r.producer,
    (extract(epoch FROM r.occurred_at) * 10000000)::bigint, r.expected_revision, r.replacement_experience_id::text,
    (extract(epoch FROM r.recorded_at) * 10000000)::bigint, r.applied_revision, r.actor, @event_update@)

-- name: lifecycle_facts
-- $3 is the record, $4 its replacement and $5 the event. UNION ends the walk even on a loop.
WITH RECURSIVE chain (id) AS (
    SELECT $4::uuid
     UNION
    SELECT replacement_experience_id
      FROM chain JOIN agent_experience.lifecycle_events r ON experience_id = id
     WHERE replacement_experience_id IS NOT NULL AND @same_scope@
)
SELECT (SELECT ROW(status, revision, sealed) FROM (@standing_of@ = $3::uuid) s),
       (SELECT ROW(status, revision, sealed) FROM (@standing_of@ = $4::uuid) s),
       EXISTS (SELECT FROM chain WHERE id = $3::uuid),
       (SELECT @event_row@ FROM agent_experience.lifecycle_events r WHERE event_id = $5::uuid AND @same_scope@)
 WHERE @declared@

-- name: lifecycle_history
SELECT (SELECT ROW(status, revision, sealed) FROM (@standing_of@ = $3::uuid) s),
       ARRAY(SELECT @event_row@ FROM agent_experience.lifecycle_events r
              WHERE experience_id = $3::uuid AND applied_revision > $4 AND @same_scope@
              ORDER BY applied_revision LIMIT $5)
 WHERE @declared@

-- name: log_event
-- Returns nothing if the event's ID is taken, even in a scope that these bounds hide.
INSERT INTO agent_experience.lifecycle_events (
    event_id, experience_id, @scope_columns@, prior_status, current_status, reason, producer,
    occurred_at, recorded_at, expected_revision, applied_revision, actor, replacement_experience_id, @event_update@)
SELECT $3, $4, @scope_values@, $5, $6, $7, $8, $9, $10, $11::bigint, $11::bigint + 1, $12, $13,
       $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27, $28, $29
 WHERE @declared@
ON CONFLICT (event_id) DO NOTHING
RETURNING event_id

-- name: move_record!
UPDATE agent_experience.experience_records r
   SET status = $4, revision = $5, updated_at = coalesce($6, updated_at),
       reuse_confidence = coalesce($7, reuse_confidence),
       supporting_validations = coalesce($8, supporting_validations), contradictions = coalesce($9, contradictions)
 WHERE @declared@ AND experience_id = $3 AND @same_scope@

-- name: own_kin
SELECT r.experience_id, status, revision, payload ->> 'taskSummary', @sealed@
  FROM agent_experience_python.notes n,
       LATERAL (SELECT * FROM agent_experience.experience_records WHERE experience_id = n.experience_id OFFSET 0) r
 WHERE @declared@ AND n.scope = $1::text[] AND n.experience_id > $4 AND @readable@ AND status = ANY ($5::text[])
   AND n.lesson = (SELECT lesson FROM agent_experience_python.notes WHERE experience_id = $3)
 ORDER BY n.experience_id LIMIT $6

-- name: own_kin_absent
SELECT experience_id, status, revision, payload ->> 'taskSummary', @sealed@
  FROM agent_experience.experience_records r
 WHERE @declared@ AND @in_scope@ AND experience_id > $4 AND @readable@ AND status = ANY ($5::text[])
   AND (@sealed@ OR (SELECT task_id IN (r.task_id, '(sealed)') FROM agent_experience.experience_records
                      WHERE experience_id = $3))
 ORDER BY experience_id LIMIT $6
