-- The application role reads and appends. It edits only these columns, and never a payload or a log.
GRANT USAGE ON SCHEMA agent_experience TO @role@;
GRANT SELECT, INSERT ON
    agent_experience.experience_records, agent_experience.lifecycle_events, agent_experience.confidence_evidence,
    agent_experience.reuse_feedback, agent_experience.reuse_feedback_exposures,
    agent_experience.experience_grants, agent_experience.experience_grant_events,
    agent_experience.experience_grant_access, agent_experience.experience_injections,
    agent_experience.experience_holdout_assignments, agent_experience.experience_provider_holdout_assignments,
    agent_experience.experience_failure_signatures, agent_experience.experience_runs
    TO @role@;
GRANT UPDATE (status, revision, updated_at, reuse_confidence, supporting_validations, contradictions)
    ON agent_experience.experience_records TO @role@;
GRANT UPDATE (revoked_at, revocation_reason) ON agent_experience.experience_grants TO @role@;
GRANT UPDATE (last_injected_at, injection_count) ON agent_experience.experience_injections TO @role@;
GRANT UPDATE (finalized_at), DELETE ON agent_experience.experience_runs TO @role@;
