-- A vector travels as real[] or as text, which pgvector casts exactly, so no connection needs a codec.

-- name: write_embeddings
-- Returns each live record's revision, whether it was written, and whether it is sealed and no keyed hash came.
-- $9 holds the vectors end to end.
-- The lock makes an erasure either wait for this row, or be seen.
WITH live AS MATERIALIZED (
    SELECT given.*, r.revision AS current_revision, CASE WHEN sealed THEN keyed ELSE plain END AS content_hash
      FROM (SELECT * FROM unnest($3::uuid[], $4::bigint[], $5::text[], $6::text[], $7::integer[], $8::integer[],
                                 $11::text[])
                          WITH ORDINALITY AS given (id, revision, model_id, plain, width, last, keyed, place)
             ORDER BY id) given,
           LATERAL (SELECT revision, deleted_at, @sealed@ AS sealed FROM agent_experience.experience_records r
                     WHERE experience_id = given.id AND @same_scope@ OFFSET 0 FOR KEY SHARE) r
     WHERE @declared@ AND deleted_at IS NULL
), written AS (
    INSERT INTO agent_experience.experience_embeddings AS e (
        experience_id, @scope_columns@, model_id, dimension, content_hash, source_revision, embedding,
        created_at, updated_at)
    SELECT DISTINCT ON (id) id, @scope_values@, model_id, width, content_hash, revision,
           ($9::real[])[last - width + 1 : last], $10::timestamptz, $10::timestamptz
      FROM live WHERE revision = current_revision AND content_hash IS NOT NULL ORDER BY id, place DESC
    ON CONFLICT (experience_id) DO UPDATE
       SET model_id = excluded.model_id, dimension = excluded.dimension, content_hash = excluded.content_hash,
           source_revision = excluded.source_revision, embedding = excluded.embedding, updated_at = excluded.updated_at
     WHERE e.source_revision <= excluded.source_revision
    RETURNING experience_id
)
SELECT place, current_revision, revision = current_revision AND id IN (SELECT experience_id FROM written),
       content_hash IS NULL
  FROM live

-- name: remove_embeddings
DELETE FROM agent_experience.experience_embeddings r
 WHERE @declared@ AND experience_id = ANY ($3::uuid[]) AND @same_scope@
RETURNING experience_id

-- name: indexable_columns!
r.experience_id AS id, r.revision, r.status = ANY ($3::text[]) AS eligible, r.reuse_confidence AS confidence,
@task_id@ AS task_id, CASE WHEN @sealed@ THEN r.payload ->> 'sealed' END AS sealed,
r.payload ->> 'taskSummary' AS request, r.payload -> 'reflection' ->> 'lesson' AS lesson,
e.model_id, e.dimension, e.content_hash

-- name: indexable_in_scope
SELECT @indexable_columns@
  FROM (SELECT * FROM agent_experience.experience_records r
         WHERE @declared@ AND @in_scope@ AND @readable@ AND status = ANY ($3::text[]) AND experience_id > $4
         ORDER BY experience_id LIMIT $5) r
  LEFT JOIN agent_experience.experience_embeddings e USING (experience_id)
 WHERE @declared@
 ORDER BY id

-- name: indexable_by_id
SELECT @indexable_columns@
  FROM agent_experience.experience_records r LEFT JOIN agent_experience.experience_embeddings e USING (experience_id)
 WHERE @declared@ AND experience_id = ANY ($6::uuid[]) AND @same_scope@ AND @readable@ AND experience_id > $4
 ORDER BY id LIMIT $5

-- name: read_nearest
SELECT * FROM agent_experience_python.read_nearest($1, $3, $4, $5, $6, $7, $8, $9, $10, $11) WHERE @declared@

-- name: eligible_embeddings!
@borrows_records@ r,
LATERAL (SELECT model_id, dimension, embedding FROM agent_experience.experience_embeddings e
          WHERE e.experience_id = r.experience_id
            AND ARRAY[e.tenant_id, e.application_id, e.project_id, e.team_id, e.agent_id, e.user_id] = @owner_scope@
         OFFSET 0) e
WHERE @declared@ AND @readable@ AND status = ANY ($3::text[]) AND reuse_confidence >= $4
  AND (NOT $5 OR reflection_model_authored IS FALSE)

-- name: search_embeddings
SELECT @record_columns@, @owner_scope@ AS owner, distance
  FROM (SELECT r.*, embedding OPERATOR(@vector_schema@.<=>) $7::real[]::@vector_schema@.vector AS distance
          FROM @eligible_embeddings@ AND model_id = $6 AND dimension = cardinality($7::real[])
         ORDER BY distance, experience_id LIMIT $8) r
 ORDER BY distance, experience_id

-- name: embeddings_mismatch
SELECT CASE WHEN bool_or(model_id = $6 AND dimension = $7) THEN NULL
            WHEN bool_or(model_id = $6) THEN 'DimensionMismatch'
            WHEN count(*) > 0 THEN 'ModelMismatch' END
  FROM @eligible_embeddings@

-- name: hnsw_statements
SELECT agent_experience_python.hnsw_statements($1, 'CONCURRENTLY')

-- name: unindexed_widths
SELECT agent_experience_python.unindexed_widths()
