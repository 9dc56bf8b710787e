GRANT EXECUTE ON FUNCTION agent_experience.seal_experience_record TO @role@;
