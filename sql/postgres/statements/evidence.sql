-- name: evidence_columns!
evidence_id, kind, source, run_id, verification_round_id, reviewer_identity, rule_version,
prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations,
prior_contradictions, new_contradictions, detail, assessment_id, admission

-- name: evidence_row!
ROW(experience_id, event_id, actor, (extract(epoch FROM recorded_at) * 10000000)::bigint, applied_revision,
    applied_status, @evidence_columns@)

-- name: evidence_order!
applied_revision, event_id IS NULL, recorded_at, evidence_id

-- name: evidence_facts
-- $3 is the record, $4 the evidence, $5 its independence key and $6 its assessment.
-- Evidence has no scope of its own: it has its record's.
WITH held AS (
    SELECT counted, event_id FROM agent_experience.confidence_evidence
     WHERE experience_id = $3::uuid AND independence_key = $5::text
)
SELECT (SELECT @evidence_row@ FROM agent_experience.confidence_evidence e
         WHERE evidence_id = $4::uuid
           AND EXISTS (SELECT FROM agent_experience.experience_records r
                        WHERE r.experience_id = e.experience_id AND @same_scope@)),
       EXISTS (SELECT FROM held WHERE counted),
       EXISTS (SELECT FROM held WHERE event_id IS NOT NULL),
       EXISTS (SELECT FROM agent_experience.confidence_evidence
                WHERE experience_id = $3::uuid AND assessment_id = $6::uuid)
 WHERE @declared@

-- name: evidence_page
-- A duplicate follows the event of the revision at which it came.
SELECT (SELECT ROW(status, revision, sealed) FROM (@standing_of@ = $3::uuid) s),
       ARRAY(SELECT @evidence_row@ FROM agent_experience.confidence_evidence
              WHERE experience_id = $3::uuid AND EXISTS (@standing_of@ = $3::uuid)
                AND ($4::uuid IS NULL OR (@evidence_order@) > (
                     SELECT @evidence_order@ FROM agent_experience.confidence_evidence
                      WHERE evidence_id = $4::uuid AND experience_id = $3::uuid))
              ORDER BY @evidence_order@ LIMIT $5)
 WHERE @declared@

-- name: evidence_log
-- Returns nothing if the evidence's ID is taken, even in a scope that these bounds hide.
INSERT INTO agent_experience.confidence_evidence (
    experience_id, event_id, actor, recorded_at, applied_revision, applied_status, counted, @evidence_columns@)
SELECT $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25
 WHERE @declared@
ON CONFLICT (evidence_id) DO NOTHING
RETURNING evidence_id
