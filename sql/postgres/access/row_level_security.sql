-- Switching it on locks a table against readers, so a table that already has it is left alone.
DO $$
DECLARE
    open_table regclass;
BEGIN
    FOR open_table IN
        SELECT oid FROM pg_class
         WHERE relnamespace = 'agent_experience'::regnamespace AND NOT relrowsecurity
           AND oid IN (SELECT polrelid FROM pg_policy)
         ORDER BY oid
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', open_table);
    END LOOP;
END $$;
