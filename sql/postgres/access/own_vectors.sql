GRANT EXECUTE ON FUNCTION agent_experience_python.read_nearest, agent_experience_python.unindexed_widths TO @role@;
