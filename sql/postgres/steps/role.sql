-- A setting carries the role's name, so that no name can end a quoted block.
SET LOCAL agent_experience_python.role = @name@;
DO $$
DECLARE
    named CONSTANT text := current_setting('agent_experience_python.role');
BEGIN
    IF named = '' THEN
        RETURN;
    ELSIF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = named) THEN
        RAISE undefined_object USING MESSAGE = format(
            'the role %1$I does not exist: an administrator must run `CREATE ROLE %1$I LOGIN PASSWORD ''...'';`',
            named);
    ELSIF pg_has_role(named, current_user, 'MEMBER') THEN
        RAISE invalid_grant_operation USING MESSAGE = format(
            'the role %I can act as the tables'' owner, so nothing would restrict it: name another', named);
    END IF;
END $$;
