-- name: add_occurrence(record, key, calls, fixed)!
INSERT INTO occurrences
SELECT record, :key, scope, :calls, :fixed, :fixed AND status IN ('Validated', 'Reinforced'), reuse_confidence, created_at
  FROM records WHERE record = :record;

-- name: failure_tallies(scope, solved, runs, key, most)
-- The rest of one count, what is rarer, and then those with a fix: each is one range of the index.
SELECT * FROM (
    SELECT solving_runs > 0, runs, key, calls, fixed_runs FROM failures INDEXED BY failures_by_rank
     WHERE scope = :scope AND (solving_runs > 0) = :solved AND -runs = -:runs AND key > :key
     ORDER BY key LIMIT :most)
UNION ALL
SELECT * FROM (
    SELECT solving_runs > 0, runs, key, calls, fixed_runs FROM failures INDEXED BY failures_by_rank
     WHERE scope = :scope AND (solving_runs > 0) = :solved AND -runs > -:runs
     ORDER BY -runs, key LIMIT :most)
UNION ALL
SELECT * FROM (
    SELECT solving_runs > 0, runs, key, calls, fixed_runs FROM failures INDEXED BY failures_by_rank
     WHERE scope = :scope AND (solving_runs > 0) = :solved + 1
     ORDER BY -runs, key LIMIT :most)
LIMIT :most;

-- name: failure_examples(scope, key, most)
SELECT experience_id
  FROM occurrences INDEXED BY occurrences_by_standing CROSS JOIN records USING (record)
 WHERE occurrences.scope = :scope AND key = :key
 ORDER BY solving DESC, confidence DESC, occurrences.created_at DESC
 LIMIT :most;
