DO $step$
DECLARE
    script_name CONSTANT text := @name@;
    of_contract CONSTANT boolean := script_name LIKE 'contract/%';
    vector_schema CONSTANT text := (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector');
BEGIN
    IF EXISTS (SELECT FROM agent_experience_python.migrations WHERE name = script_name)
       OR of_contract AND NOT current_setting('agent_experience_python.keeps_contract')::boolean
       OR script_name LIKE '%\_vectors.sql' AND (
           vector_schema IS NULL
           OR NOT of_contract AND to_regclass('agent_experience.experience_embeddings') IS NULL)
    THEN
        RETURN;
    END IF;
    EXECUTE replace(@script@, '@vector_schema@', coalesce(vector_schema, ''));
    INSERT INTO agent_experience_python.migrations (name) VALUES (script_name);
END $step$;
