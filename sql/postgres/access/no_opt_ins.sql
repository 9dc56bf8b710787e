-- A role that is named gets exactly the opt-ins that are asked for with it.
REVOKE EXECUTE ON FUNCTION agent_experience.purge_experience_record, agent_experience.purge_expired_grants,
    agent_experience.purge_grant_access, agent_experience.seal_experience_record FROM @role@;
