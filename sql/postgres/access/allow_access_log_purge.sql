GRANT EXECUTE ON FUNCTION agent_experience.purge_grant_access TO @role@;
