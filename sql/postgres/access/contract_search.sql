-- Only row-level security makes this function necessary.
GRANT EXECUTE ON FUNCTION agent_experience.search_experience_text TO @role@;
