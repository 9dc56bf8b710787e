GRANT EXECUTE ON FUNCTION agent_experience.purge_experience_record, agent_experience.purge_expired_grants
    TO @role@;
