-- name: feedback_read(id)^
SELECT feedback_id, run_id, run_outcome, claimed_benefit, benefit, attribution_source, reviewer_identity,
       assessment_id, evaluator_id, verification_round_id, rationale, evidence_ids, attributed_at,
       measure_kind, measure_value, trial_label, observed_at, fields
  FROM reuse_feedback JOIN scopes USING (scope)
 WHERE feedback_id = :id;

-- name: feedback_exposures(id)
SELECT experience_id, evidence_id FROM reuse_feedback_exposures WHERE feedback_id = :id ORDER BY ordinal;

-- name: feedback_add(feedback_id, run_id, run_outcome, claimed_benefit, benefit, attribution_source, reviewer_identity, assessment_id, evaluator_id, verification_round_id, rationale, evidence_ids, attributed_at, measure_kind, measure_value, trial_label, observed_at, scope, now)!
INSERT INTO reuse_feedback (
    feedback_id, run_id, run_outcome, claimed_benefit, benefit, attribution_source, reviewer_identity,
    assessment_id, evaluator_id, verification_round_id, rationale, evidence_ids, attributed_at,
    measure_kind, measure_value, trial_label, observed_at, scope, recorded_at
)
VALUES (
    :feedback_id, :run_id, :run_outcome, :claimed_benefit, :benefit, :attribution_source, :reviewer_identity,
    :assessment_id, :evaluator_id, :verification_round_id, :rationale, :evidence_ids, :attributed_at,
    :measure_kind, :measure_value, :trial_label, :observed_at, :scope, :now
);

-- name: feedback_expose(id, exposures)!
INSERT INTO reuse_feedback_exposures (feedback_id, experience_id, ordinal, attributed, evidence_id)
SELECT :id, json_extract(value, '$.experience_id'), key, json_extract(value, '$.evidence_id') IS NOT NULL,
       json_extract(value, '$.evidence_id')
  FROM json_each(:exposures);
