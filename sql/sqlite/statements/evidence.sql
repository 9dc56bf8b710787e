-- name: evidence_place(evidence_id)^
SELECT record, fields
  FROM confidence_evidence JOIN records USING (record) JOIN scopes USING (scope)
 WHERE evidence_id = :evidence_id;

-- name: evidence_rows(record, only, after, most)
-- A duplicate follows the event of the revision at which it came.
SELECT experience_id, event_id, actor, recorded_at, applied_revision, applied_status,
       evidence_id, kind, source, run_id, verification_round_id, reviewer_identity, rule_version,
       prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations,
       prior_contradictions, new_contradictions, detail, assessment_id, admission
  FROM confidence_evidence JOIN records USING (record)
 WHERE record = :record AND (:only IS NULL OR evidence_id = :only)
   AND (:after IS NULL OR (applied_revision, event_id IS NULL, recorded_at, evidence_id) > (
        SELECT applied_revision, event_id IS NULL, recorded_at, evidence_id
          FROM confidence_evidence WHERE evidence_id = :after AND record = :record))
 ORDER BY applied_revision, event_id IS NULL, recorded_at, evidence_id
 LIMIT :most;

-- name: evidence_held(record, key, assessment_id)^
SELECT EXISTS (SELECT 1 FROM confidence_evidence WHERE record = :record AND independence_key = :key AND counted),
       EXISTS (SELECT 1 FROM confidence_evidence
                WHERE record = :record AND independence_key = :key AND event_id IS NOT NULL),
       EXISTS (SELECT 1 FROM confidence_evidence WHERE record = :record AND assessment_id = :assessment_id);

-- name: evidence_log(record, event_id, actor, now, revision, status, counted, key, evidence_id, kind, source, run_id, verification_round_id, reviewer_identity, rule_version, prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations, prior_contradictions, new_contradictions, detail, assessment_id, admission)!
INSERT INTO confidence_evidence (
    record, event_id, actor, recorded_at, applied_revision, applied_status, counted, independence_key,
    evidence_id, kind, source, run_id, verification_round_id, reviewer_identity, rule_version,
    prior_reuse_confidence, new_reuse_confidence, prior_supporting_validations, new_supporting_validations,
    prior_contradictions, new_contradictions, detail, assessment_id, admission
)
VALUES (
    :record, :event_id, :actor, :now, :revision, :status, :counted, :key,
    :evidence_id, :kind, :source, :run_id, :verification_round_id, :reviewer_identity, :rule_version,
    :prior_reuse_confidence, :new_reuse_confidence, :prior_supporting_validations, :new_supporting_validations,
    :prior_contradictions, :new_contradictions, :detail, :assessment_id, :admission
);
