-- A search goes by its rarest word, or by its filters if those are rarer. How far back the nth row lies says which.

-- name: word_reach(scope, word, at, nth)$
SELECT created_at FROM words WHERE scope = :scope AND word = :word AND created_at <= :at
 ORDER BY created_at DESC LIMIT 1 OFFSET :nth;

-- name: word_count(scope, word, at)$
SELECT count(*) FROM words WHERE scope = :scope AND word = :word AND created_at <= :at;

-- name: found_by_word(scope, word, words, statuses, task_id, at, id, most)
SELECT -words.created_at, experience_id
  FROM words CROSS JOIN records USING (record)
 WHERE words.scope = :scope AND word = :word AND words.created_at <= :at
   AND status IN (SELECT value FROM json_each(:statuses)) AND task_id = coalesce(:task_id, task_id)
   AND (records.created_at < :at OR records.created_at = :at AND experience_id > :id)
   AND NOT EXISTS (
       SELECT 1 FROM json_each(:words) AS asked
        WHERE NOT EXISTS (SELECT 1 FROM words AS other
                           WHERE (other.scope, other.word, other.created_at, other.record)
                               = (:scope, asked.value, words.created_at, words.record)))
 ORDER BY words.created_at DESC, experience_id
 LIMIT :most;

-- name: found_unfiled(scope, words, statuses, task_id, at, id)
SELECT -created_at, experience_id
  FROM records NOT INDEXED CROSS JOIN payloads USING (record)
 WHERE record > (SELECT max(record) FROM records) / 128 * 128 AND scope = :scope
   AND status IN (SELECT value FROM json_each(:statuses)) AND task_id = coalesce(:task_id, task_id)
   AND (records.created_at < :at OR records.created_at = :at AND experience_id > :id)
   AND NOT EXISTS (SELECT 1 FROM json_each(:words) AS asked WHERE NOT instr(payloads.words, '"' || asked.value || '"'));

-- name: found_among(ids, words)
SELECT -created_at, experience_id
  FROM json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 CROSS JOIN payloads USING (record)
 WHERE NOT EXISTS (SELECT 1 FROM json_each(:words) AS asked WHERE NOT instr(payloads.words, '"' || asked.value || '"'));
