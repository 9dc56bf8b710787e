-- name: vector_owner(experience_id, fields)^
SELECT record, scope, revision
  FROM records
 WHERE experience_id = :experience_id AND scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND status <> 'Deleted';

-- name: put_vector(record, scope, model_id, dimension, content_hash, revision, now, vector)$
-- Returns nothing if the stored vector was made from a later revision.
INSERT INTO vectors (
    record, scope, model_id, dimension, content_hash, source_revision, created_at, updated_at, vector
)
VALUES (:record, :scope, :model_id, :dimension, :content_hash, :revision, :now, :now, :vector)
ON CONFLICT (record) DO UPDATE
   SET model_id = excluded.model_id, dimension = excluded.dimension, content_hash = excluded.content_hash,
       source_revision = excluded.source_revision, updated_at = excluded.updated_at, vector = excluded.vector
 WHERE source_revision <= excluded.source_revision
RETURNING record;

-- name: remove_vectors(ids, fields)!
DELETE FROM vectors
 WHERE record IN (
    SELECT record
      FROM json_each(:ids) AS wanted
     CROSS JOIN records ON experience_id = wanted.value
     WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields)
 );

-- name: indexable_ids(fields, statuses, after, most)
-- The plus keeps the plan on the index of IDs, or each batch would sort the whole scope.
SELECT experience_id
  FROM records
 WHERE experience_id > :after AND +scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND status IN (SELECT value FROM json_each(:statuses))
 ORDER BY experience_id
 LIMIT :most;

-- name: indexable_ids_among(fields, ids, most)
SELECT experience_id
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND status <> 'Deleted'
 LIMIT :most;

-- name: vector_sources(ids)
SELECT experience_id, model_id, dimension, content_hash
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 CROSS JOIN vectors USING (record);

-- name: vector_version(fields)^
SELECT scope, version, stamp
  FROM vector_changes
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields)
 ORDER BY version DESC
 LIMIT 1;

-- name: vector_changes_from(scope, version)
SELECT version, stamp, record FROM vector_changes WHERE scope = :scope AND version >= :version ORDER BY version;

-- name: eligible_vectors(scope, model_id, dimension)
SELECT vectors.record, lesson, vector
  FROM vectors
 CROSS JOIN records USING (record)
 WHERE vectors.scope = :scope AND model_id = :model_id AND dimension = :dimension
   AND EXISTS (SELECT 1 FROM copies WHERE copies.record = vectors.record)
UNION ALL
SELECT record, ~lesson, vector
  FROM (SELECT DISTINCT head FROM wordings INDEXED BY wordings_by_lapse WHERE scope = :scope AND lent_until IS NOT NULL)
 CROSS JOIN vectors ON vectors.record = head
 CROSS JOIN records USING (record)
 WHERE model_id = :model_id AND dimension = :dimension;

-- name: eligible_vectors_of(records, scope, model_id, dimension)
SELECT vectors.record, iif(vectors.scope = :scope, lesson, ~lesson), vector
  FROM json_each(:records) AS wanted
 CROSS JOIN vectors ON vectors.record = wanted.value
 CROSS JOIN records USING (record)
 WHERE model_id = :model_id AND dimension = :dimension
   AND iif(vectors.scope = :scope, EXISTS (SELECT 1 FROM copies WHERE copies.record = vectors.record),
           EXISTS (SELECT 1 FROM wordings INDEXED BY wordings_by_loan
                    WHERE head = vectors.record AND wordings.scope = :scope AND lent_until IS NOT NULL));

-- name: eligible_vector_kinds(fields, model_id)^
-- Whether an eligible record has a vector, and whether one has this model's.
SELECT EXISTS (SELECT 1 FROM vectors CROSS JOIN copies USING (record) WHERE vectors.scope = scopes.scope),
       EXISTS (SELECT 1 FROM vectors CROSS JOIN copies USING (record)
                WHERE vectors.scope = scopes.scope AND model_id = :model_id)
  FROM scopes
 WHERE fields = :fields;

-- name: record_numbers(ids)
SELECT wanted.key, record FROM json_each(:ids) AS wanted CROSS JOIN records ON experience_id = wanted.value;

-- name: wording_heads(records, fields, now)
-- A conversation has a wording for each length of its opening. The longest is the one that was embedded.
SELECT wanted.value, wordings.slot, experience_id, terms, records.lesson, has_fix, status, reuse_confidence,
       created_at, updated_at, model_authored, metadata, verified, failed, false
  FROM json_each(:records) AS wanted
 CROSS JOIN wordings ON (wordings.scope, wordings.slot) = (
           SELECT scope, slot
             FROM copies CROSS JOIN wordings AS own USING (scope, slot)
            WHERE copies.record = wanted.value
            ORDER BY own.terms LIKE '!%', length(own.terms) DESC
            LIMIT 1
       )
 CROSS JOIN records ON records.record = head
 CROSS JOIN lessons ON lessons.scope = records.scope AND lessons.lesson = records.lesson
 WHERE wordings.scope = (SELECT scope FROM scopes WHERE fields = :fields)
UNION ALL
SELECT wanted.value, slot, experience_id, terms, ~lesson, has_fix, status, reuse_confidence,
       created_at, updated_at, model_authored, metadata, 1, 0, true
  FROM json_each(:records) AS wanted
 CROSS JOIN wordings INDEXED BY wordings_by_loan ON head = wanted.value
 CROSS JOIN records ON record = head
 WHERE wordings.scope = (SELECT scope FROM scopes WHERE fields = :fields) AND lent_until > :now
   AND wordings.key = experience_id || '0';

-- name: admitted_vectors(fields, statuses, min_confidence, exclude_model_authored, model_id, dimension, now)
-- The vector is null where it is of another model or width.
SELECT experience_id, model_id = :model_id, iif(model_id = :model_id AND dimension = :dimension, vector, NULL)
  FROM vectors
 CROSS JOIN records USING (record)
 WHERE (vectors.scope = (SELECT scope FROM scopes WHERE fields = :fields) OR vectors.record IN (
           SELECT record FROM grants
            WHERE recipient = (SELECT scope FROM scopes WHERE fields = :fields)
              AND revoked_at IS NULL AND expires_at > :now))
   AND status IN (SELECT value FROM json_each(:statuses))
   AND reuse_confidence >= :min_confidence AND NOT (:exclude_model_authored AND model_authored);
