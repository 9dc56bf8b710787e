-- A fragment that begins `own_` or `tracked_` is replaced by its `_absent` twin where its table is missing.

-- name: insert_records
-- Only a sealed record has `words`.
-- Returns the IDs that were free. Writing in ID order keeps two batches from waiting for each other.
WITH given AS MATERIALIZED (
    SELECT *, to_tsvector('english', left(words, 100000)) AS lexemes
      FROM json_to_recordset($3::text::json) AS given (
               id uuid, run uuid, task_id text, status text, confidence float8, supporting integer,
               contradictions integer, revision bigint, created_at timestamptz, updated_at timestamptz,
               payload json, events json, note text, lesson bigint, has_fix boolean, verdict text,
               words text, model_authored boolean, metadata text, wordings json, failures json, subject text,
               began timestamptz)
     WHERE @declared@ AND @own_given_subject_kept@
), written AS (
    INSERT INTO agent_experience.experience_records (
        experience_id, source_run_id, @scope_columns@, task_id, status, reuse_confidence,
        supporting_validations, contradictions, revision, created_at, updated_at, payload_version, payload,
        search_vector_sealed, reflection_model_authored)
    SELECT id, run, @scope_values@, task_id, status, confidence,
           supporting, contradictions, revision, created_at, updated_at, 1 + num_nonnulls(lexemes), payload::jsonb,
           lexemes, model_authored
      FROM given ORDER BY id
    ON CONFLICT (experience_id) DO NOTHING
    RETURNING experience_id AS id
), new AS (
    SELECT * FROM given JOIN written USING (id)
), events AS (@insert_events@) @own_insert_notes@
SELECT id FROM written

-- name: own_given_subject_kept!
(given.subject IS NULL OR agent_experience_python.subject_kept($1, given.subject, given.began))

-- name: own_given_subject_kept_absent!
true

-- name: insert_events
INSERT INTO agent_experience.lifecycle_events (
    event_id, experience_id, @scope_columns@, prior_status, current_status, reason, producer,
    occurred_at, recorded_at, expected_revision, applied_revision, actor)
SELECT event_id, id, @scope_values@, prior_status, current_status, reason, producer,
       occurred_at, statement_timestamp(), expected_revision, expected_revision + 1, $4::text
  FROM new, json_to_recordset(new.events) AS event (
           event_id uuid, prior_status text, current_status text, reason text, producer text,
           occurred_at timestamptz, expected_revision bigint)

-- name: own_insert_notes
, notes AS (
    INSERT INTO agent_experience_python.notes (
        experience_id, scope, note, lesson, has_fix, verdict, metadata, wordings, failures, subject)
    SELECT id, $1, note, lesson, has_fix, verdict, metadata,
           CASE WHEN lexemes IS NULL THEN wordings::jsonb
                ELSE agent_experience_python.sealed_wordings(wordings::jsonb, lexemes) END,
           failures::jsonb, subject
      FROM new
)

-- name: own_insert_notes_absent
, notes AS (SELECT)

-- name: promote_record
WITH new AS (
    UPDATE agent_experience.experience_records r
       SET status = $6, revision = $7, updated_at = statement_timestamp()
     WHERE @declared@ AND experience_id = $5 AND @same_scope@ AND status = 'Candidate' AND revision = $7::bigint - 1
    RETURNING experience_id AS id, $3::text::json AS events
), events AS (@insert_events@)
SELECT id FROM new

-- name: own_note
(SELECT note FROM agent_experience_python.notes n WHERE n.experience_id = r.experience_id)

-- name: own_note_absent!
NULL

-- name: tracked_injections
(SELECT ARRAY[(extract(epoch FROM last_injected_at) * 10000000)::bigint, injection_count]
   FROM agent_experience.experience_injections i WHERE i.experience_id = r.experience_id)

-- name: tracked_injections_absent!
NULL

-- name: get_records
-- The subquery hides the array's length from the planner, which then keeps one plan.
SELECT @record_columns@, @own_note@
  FROM unnest((SELECT $3::uuid[])) wanted,
       LATERAL (SELECT * FROM agent_experience.experience_records WHERE experience_id = wanted OFFSET 0) r
 WHERE @declared@ AND @same_scope@ AND @readable@

-- name: own_run_counts!
agent_experience_python.run_counts($1::text[], r.experience_id)

-- name: own_run_counts_absent!
NULL

-- name: listing_columns!
@record_columns@, @own_note@, @tracked_injections@, @own_run_counts@

-- name: own_page!
SELECT * FROM agent_experience_python.read_page($1, $3, $4, coalesce($5::timestamptz, 'infinity'), $6, $7)

-- name: own_page_absent!
SELECT created_at, experience_id FROM agent_experience.experience_records r
 WHERE @in_scope@ AND @readable@ AND status = ANY ($3::text[]) AND ($7::text IS NULL OR task_id = $7 OR @sealed@)
   AND created_at <= coalesce($5::timestamptz, 'infinity')
   AND ($5 IS NULL OR (created_at = $5 AND experience_id > $6) OR (created_at < $5 AND $5 > '0001-01-01Z'))

-- name: list_record
SELECT @listing_columns@
  FROM agent_experience.experience_records r
 WHERE @declared@ AND experience_id = $3 AND @same_scope@ AND @readable@

-- name: list_records
SELECT @listing_columns@
  FROM (@own_page@ ORDER BY created_at DESC, experience_id LIMIT $4) page,
       LATERAL (SELECT * FROM agent_experience.experience_records WHERE experience_id = page.experience_id OFFSET 0) r
 WHERE @declared@
 ORDER BY page.created_at DESC, page.experience_id

-- name: own_found!
SELECT * FROM agent_experience_python.find_page($1, $3, $4, coalesce($5::timestamptz, 'infinity'), $6, $7, $8)

-- name: own_found_absent!
@own_page_absent@
   AND (search_vector @@ plainto_tsquery('english', $8) AND payload_version = 1
        OR search_vector_sealed @@ plainto_tsquery('english', $8))

-- name: find_records
SELECT @listing_columns@
  FROM (@own_found@ ORDER BY created_at DESC, experience_id LIMIT $4) page,
       LATERAL (SELECT * FROM agent_experience.experience_records WHERE experience_id = page.experience_id OFFSET 0) r
 WHERE @declared@
 ORDER BY page.created_at DESC, page.experience_id

-- name: read_failures
SELECT * FROM agent_experience_python.read_failures($1, $3, $4, $5, $6, $7) WHERE @declared@ ORDER BY solved, runs DESC, key COLLATE "C"

-- name: get_owned
SELECT @record_columns@
  FROM unnest((SELECT $3::uuid[])) wanted,
       LATERAL (SELECT * FROM agent_experience.experience_records WHERE experience_id = wanted OFFSET 0) r
 WHERE @declared@ AND @same_scope@ AND @readable@

-- name: count_injection
-- The lock makes an erasure either wait for this row, or be seen.
INSERT INTO agent_experience.experience_injections AS i (experience_id, @scope_columns@, last_injected_at, injection_count)
SELECT experience_id, @scope_columns@, least($4::timestamptz, clock_timestamp()), 1
  FROM (SELECT DISTINCT id FROM unnest((SELECT $3::uuid[])) id ORDER BY id) wanted,
       LATERAL (SELECT experience_id, @scope_columns@, deleted_at FROM agent_experience.experience_records r
                 WHERE experience_id = wanted.id AND @same_scope@ OFFSET 0 FOR KEY SHARE) r
 WHERE @declared@ AND deleted_at IS NULL
ON CONFLICT (experience_id) DO UPDATE
   SET last_injected_at = greatest(i.last_injected_at, excluded.last_injected_at),
       injection_count = least(i.injection_count, 9223372036854775806) + 1

-- name: table_columns
SELECT attrelid::regclass::text, array_agg(quote_ident(attname))
  FROM pg_attribute
 WHERE attrelid = coalesce(to_regclass('agent_experience.' || $1), to_regclass('agent_experience_python.' || $1))
   AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
 GROUP BY attrelid
