-- Only over a small table, where the build holds writers up for a moment. A larger one is built concurrently.
DO $step$
DECLARE
    statement text;
BEGIN
    IF to_regproc('agent_experience_python.hnsw_statements') IS NULL THEN
        RETURN;
    END IF;
    IF NOT EXISTS (SELECT FROM agent_experience.experience_embeddings OFFSET 500) THEN
        FOR statement IN SELECT agent_experience_python.hnsw_statements(@dimension@, '') LOOP
            EXECUTE statement;
        END LOOP;
    END IF;
END $step$;
