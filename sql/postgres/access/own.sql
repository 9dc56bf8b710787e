-- The application role reads our tables under their policies, and writes only what no trigger keeps.
GRANT USAGE ON SCHEMA agent_experience_python TO @role@;
GRANT SELECT ON ALL TABLES IN SCHEMA agent_experience_python TO @role@;
GRANT INSERT ON agent_experience_python.notes TO @role@;
GRANT EXECUTE ON FUNCTION agent_experience_python.read_postings, agent_experience_python.read_candidates TO @role@;
GRANT INSERT, UPDATE, DELETE ON agent_experience_python.keyed_runs TO @role@;
GRANT EXECUTE ON FUNCTION agent_experience_python.read_page, agent_experience_python.run_counts TO @role@;
GRANT INSERT, UPDATE ON agent_experience_python.trial_runs, agent_experience_python.benefit_views TO @role@;
GRANT INSERT ON agent_experience_python.trial_lessons TO @role@;
GRANT INSERT ON agent_experience_python.erased_subjects TO @role@;
GRANT EXECUTE ON FUNCTION agent_experience_python.subject_kept, agent_experience_python.erase_runs TO @role@;
GRANT EXECUTE ON FUNCTION agent_experience_python.reach TO @role@;
GRANT EXECUTE ON FUNCTION agent_experience_python.seal_note TO @role@;
GRANT EXECUTE ON FUNCTION agent_experience_python.find_page, agent_experience_python.read_failures TO @role@;
