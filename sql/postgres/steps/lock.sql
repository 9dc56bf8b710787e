-- The .NET migrator takes the same lock. Held by the transaction, it cannot be stranded behind a pooler.
SET LOCAL lock_timeout = @lock_timeout@;
SET LOCAL client_min_messages = warning;
DO $$ BEGIN PERFORM pg_advisory_xact_lock(4703804581417931265); END $$;
