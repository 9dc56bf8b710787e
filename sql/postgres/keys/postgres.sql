-- The key repository in a PostgreSQL database of its own. Writes lock rows in digest order, against deadlock.

-- name: schema#
SELECT pg_advisory_xact_lock(1095063883);
DO $$ BEGIN
    IF to_regnamespace('agent_experience_keys') IS NOT NULL THEN RETURN; END IF;
    CREATE SCHEMA agent_experience_keys;
    CREATE TABLE agent_experience_keys.keys (digest bytea PRIMARY KEY, owner text, kek_id text, ciphertext bytea);
    CREATE FUNCTION agent_experience_keys.refuse() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN RAISE insufficient_privilege USING MESSAGE = ''a destroyed key stays destroyed''; END';
    CREATE TRIGGER markers_never_change BEFORE UPDATE ON agent_experience_keys.keys
        FOR EACH ROW WHEN (old.kek_id IS NULL) EXECUTE FUNCTION agent_experience_keys.refuse();
    CREATE TRIGGER rows_stay BEFORE DELETE OR TRUNCATE ON agent_experience_keys.keys
        EXECUTE FUNCTION agent_experience_keys.refuse();
END $$;

-- name: identify
SELECT to_regnamespace('agent_experience') IS NOT NULL AS holds_records,
       to_regnamespace('agent_experience_keys') IS NOT NULL AS holds_keys,
       pg_is_in_recovery() AS replica;

-- name: get
SELECT digest, kek_id, ciphertext FROM agent_experience_keys.keys WHERE digest = ANY ($1::bytea[]);

-- name: add!
INSERT INTO agent_experience_keys.keys (digest, owner, kek_id, ciphertext)
SELECT * FROM unnest($1::bytea[], $2::text[], $3::text[], $4::bytea[]) ORDER BY 1
    ON CONFLICT DO NOTHING;

-- name: replace
WITH locked AS MATERIALIZED (
    SELECT k.digest, s.kek_id, s.ciphertext
      FROM unnest($1::bytea[], $2::text[], $3::bytea[], $4::text[], $5::bytea[])
           AS s (digest, old_kek_id, old_ciphertext, kek_id, ciphertext)
      JOIN agent_experience_keys.keys k
        ON k.digest = s.digest AND k.kek_id = s.old_kek_id AND k.ciphertext = s.old_ciphertext
     ORDER BY k.digest FOR UPDATE OF k
)
UPDATE agent_experience_keys.keys k SET kek_id = locked.kek_id, ciphertext = locked.ciphertext
  FROM locked WHERE k.digest = locked.digest
RETURNING 1;

-- name: mark!
INSERT INTO agent_experience_keys.keys AS k (digest)
SELECT DISTINCT unnest($1::bytea[]) ORDER BY 1
    ON CONFLICT (digest) DO UPDATE SET owner = NULL, kek_id = NULL, ciphertext = NULL WHERE k.kek_id IS NOT NULL;

-- name: not_under
SELECT owner, kek_id, ciphertext FROM agent_experience_keys.keys
 WHERE kek_id <> $1 AND digest > $2 ORDER BY digest LIMIT $3;
