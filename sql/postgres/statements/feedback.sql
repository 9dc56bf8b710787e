-- name: feedback_add
-- Returns nothing if the ID is taken, even in a scope that these bounds hide.
INSERT INTO agent_experience.reuse_feedback (
    @scope_columns@, feedback_id, run_id, run_outcome, claimed_benefit, benefit, attribution_source,
    reviewer_identity, assessment_id, evaluator_id, verification_round_id, rationale, evidence_ids,
    attributed_at, measure_kind, measure_value, trial_label, observed_at, recorded_at)
SELECT @scope_values@, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20
 WHERE @declared@
ON CONFLICT (feedback_id) DO NOTHING
RETURNING feedback_id

-- name: feedback_lock
-- The locks, taken in ID order, keep an erasure from passing between this and the exposures.
SELECT r.experience_id, deleted_at IS NOT NULL, sealed
  FROM (SELECT id FROM unnest((SELECT $3::uuid[])) id ORDER BY id) wanted,
       LATERAL (SELECT experience_id, deleted_at, @sealed@ AS sealed FROM agent_experience.experience_records r
                 WHERE experience_id = wanted.id AND @same_scope@ OFFSET 0 FOR KEY SHARE) r
 WHERE @declared@

-- name: feedback_expose!
INSERT INTO agent_experience.reuse_feedback_exposures
       (feedback_id, experience_id, ordinal, attributed, evidence_id, rationale_sealed)
SELECT $3, id, place - 1, evidence IS NOT NULL, evidence, rationale
  FROM unnest($4::uuid[], $5::uuid[], $6::text[]) WITH ORDINALITY AS given (id, evidence, rationale, place)
 WHERE @declared@

-- name: feedback_read
-- In any scope that the bounds admit, since the ID is a key across scopes.
SELECT feedback_id::text, run_id::text, run_outcome, claimed_benefit, benefit, attribution_source,
       reviewer_identity, assessment_id::text, evaluator_id, verification_round_id::text, rationale,
       evidence_ids::text[], (extract(epoch FROM attributed_at) * 10000000)::bigint, measure_kind, measure_value,
       trial_label, (extract(epoch FROM observed_at) * 10000000)::bigint, ARRAY[@scope_columns@],
       ARRAY(SELECT ROW(experience_id::text, evidence_id::text) FROM agent_experience.reuse_feedback_exposures
              WHERE feedback_id = $3 ORDER BY ordinal),
       ARRAY(SELECT ROW(experience_id, rationale_sealed) FROM agent_experience.reuse_feedback_exposures
              WHERE feedback_id = $3 AND rationale_sealed IS NOT NULL)
  FROM agent_experience.reuse_feedback
 WHERE @declared@ AND feedback_id = $3
