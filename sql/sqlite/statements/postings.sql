-- name: count_run(scope, lesson, verified, failed)!
INSERT INTO lessons (scope, lesson, verified, failed) VALUES (:scope, :lesson, :verified, :failed)
ON CONFLICT (scope, lesson) DO UPDATE
   SET verified = verified + excluded.verified, failed = failed + excluded.failed;

-- name: find_wording(scope, key)$
SELECT wording FROM wordings WHERE scope = :scope AND key = :key;

-- name: add_wording(scope, key, terms, record)$
INSERT INTO wordings (scope, key, terms, head) VALUES (:scope, :key, :terms, :record) RETURNING wording;

-- name: count_wordings(scope, change)!
UPDATE scopes SET wordings = wordings + :change WHERE scope = :scope;

-- name: add_copy(wording, record)!
INSERT INTO copies (wording, record) VALUES (:wording, :record);

-- name: challenge_head(wording, record)!
-- The most trusted copy stands for a wording, and among equals the most recent.
UPDATE wordings
   SET head = :record
 WHERE wording = :wording
   AND (SELECT reuse_confidence, updated_at FROM records WHERE record = :record)
    >= (SELECT reuse_confidence, updated_at FROM records WHERE record = head);

-- name: add_postings(scope, terms, wording, size, lesson)!
INSERT INTO postings (scope, term, wording, size, lesson)
SELECT :scope, value, :wording, :size, :lesson FROM json_each(:terms);

-- name: count_terms(scope, terms, change)!
INSERT INTO terms (scope, term, frequency)
SELECT :scope, value, :change FROM json_each(:terms) WHERE true
ON CONFLICT (scope, term) DO UPDATE SET frequency = frequency + excluded.frequency;

-- name: term_frequencies(scope, terms)
SELECT term, frequency
  FROM json_each(:terms) AS asked
 CROSS JOIN terms ON scope = :scope AND term = asked.value;

-- name: candidates(scope, weights, asked, usual, postings, most, skip_lessons)
-- Ranks wordings roughly, from each term's newest postings, and returns their heads.
WITH best AS MATERIALIZED (
    SELECT wording,
           sum(weight.value) / (:asked + sum(weight.value) + :usual * (size - count(*))) AS overlap
      FROM json_each(:weights) AS weight
     CROSS JOIN postings ON scope = :scope AND term = weight.key AND wording > coalesce((
               SELECT wording FROM postings
                WHERE scope = :scope AND term = weight.key
                ORDER BY wording DESC LIMIT 1 OFFSET :postings
           ), 0)
     WHERE :skip_lessons = '[]' OR lesson NOT IN (SELECT value FROM json_each(:skip_lessons))
     GROUP BY wording
     ORDER BY overlap DESC, wording DESC
     LIMIT :most
)
SELECT experience_id, terms, records.lesson, has_fix, status, reuse_confidence, created_at, updated_at,
       model_authored, metadata, verified, failed
  FROM best
 CROSS JOIN wordings USING (wording)
 CROSS JOIN records ON record = head
 CROSS JOIN lessons ON lessons.scope = :scope AND lessons.lesson = records.lesson;
