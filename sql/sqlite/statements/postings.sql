-- name: count_run(scope, lesson, verified, failed)!
INSERT INTO lessons (scope, lesson, verified, failed) VALUES (:scope, :lesson, :verified, :failed)
ON CONFLICT (scope, lesson) DO UPDATE
   SET verified = verified + excluded.verified, failed = failed + excluded.failed;

-- name: find_wording(scope, key)$
SELECT slot FROM wordings WHERE scope = :scope AND key = :key;

-- name: take_slot(scope)$
UPDATE scopes SET slots = slots + 1, wordings = wordings + 1 WHERE scope = :scope RETURNING slots - 1;

-- name: add_wording(scope, slot, key, terms, record)!
INSERT INTO wordings (scope, slot, key, terms, head) VALUES (:scope, :slot, :key, :terms, :record);

-- name: add_copy(scope, slot, record)!
INSERT INTO copies (scope, slot, record) VALUES (:scope, :slot, :record);

-- name: challenge_head(scope, slot, record)!
-- The most trusted copy stands for a wording, and among equals the most recent.
UPDATE wordings
   SET head = :record
 WHERE scope = :scope AND slot = :slot
   AND (SELECT reuse_confidence, updated_at FROM records WHERE record = :record)
    >= (SELECT reuse_confidence, updated_at FROM records WHERE record = head);

-- name: flip_postings(scope, term, block, bits)*!
INSERT INTO postings (scope, term, block, bits) VALUES (:scope, :term, :block, :bits)
ON CONFLICT (scope, term, block) DO UPDATE SET bits = flipped(bits, excluded.bits);

-- name: postings(scope, terms)
SELECT term, block, bits
  FROM json_each(:terms) AS asked
 CROSS JOIN postings ON scope = :scope AND term = asked.value;

-- name: candidates(scope, slots, since, skip_lessons, now)
-- A borrowed record counts as one run, whatever its owner's others did.
SELECT slot, experience_id, terms, iif(lent_until IS NULL, records.lesson, ~records.lesson) AS number, has_fix, status,
       reuse_confidence, created_at, updated_at, model_authored, metadata,
       coalesce(verified, 1), coalesce(failed, 0), lent_until IS NOT NULL
  FROM json_each(:slots) AS wanted
 CROSS JOIN wordings ON wordings.scope = :scope AND slot = wanted.value
 CROSS JOIN records ON record = head
  LEFT JOIN lessons ON lent_until IS NULL AND lessons.scope = records.scope AND lessons.lesson = records.lesson
 WHERE (lent_until IS NULL OR lent_until > :now)
   AND (:skip_lessons = '[]' OR slot >= :since OR number NOT IN (SELECT value FROM json_each(:skip_lessons)));

-- name: wordings_of(record)
SELECT slot, head, terms FROM copies JOIN wordings USING (scope, slot) WHERE record = :record;

-- name: drop_copies(record)!
DELETE FROM copies WHERE record = :record;

-- name: best_copy(scope, slot)$
SELECT record
  FROM copies CROSS JOIN records USING (record)
 WHERE copies.scope = :scope AND slot = :slot
 ORDER BY reuse_confidence DESC, updated_at DESC, record DESC
 LIMIT 1;

-- name: set_head(scope, slot, record)!
UPDATE wordings SET head = :record WHERE scope = :scope AND slot = :slot;

-- name: drop_wording(scope, slot)!
DELETE FROM wordings WHERE scope = :scope AND slot = :slot;

-- name: drop_empty_postings(scope, terms)!
DELETE FROM postings WHERE scope = :scope AND term IN (SELECT value FROM json_each(:terms)) AND length(bits) = 0;

-- name: retire_slot(scope)!
-- The new epoch tells every reader that the bitmaps it holds are out of date.
UPDATE scopes SET wordings = wordings - 1, epoch = random() WHERE scope = :scope;
