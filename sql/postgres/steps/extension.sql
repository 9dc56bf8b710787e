DO $$
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'vector') THEN
        CREATE EXTENSION vector;
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE EXCEPTION 'pgvector is not installed (%): an administrator must run `CREATE EXTENSION vector;` '
        'in this database, on a server that has the pgvector package', SQLERRM USING ERRCODE = SQLSTATE;
END $$;
