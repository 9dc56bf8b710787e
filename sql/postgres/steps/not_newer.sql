DO $step$
BEGIN
    IF EXISTS (SELECT FROM agent_experience_python.migrations WHERE name <> ALL (@names@)) THEN
        RAISE EXCEPTION USING MESSAGE = @message@;
    END IF;
END $step$;
