-- The listing's search, over records of every status. Filing each record's words as it is written would touch a
-- page for each word, so they are filed for 128 records at once, and a search reads the rest from `payloads`.

CREATE TABLE words (
    scope INTEGER NOT NULL,
    word TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    record INTEGER NOT NULL,
    PRIMARY KEY (scope, word, created_at, record)
) WITHOUT ROWID;

CREATE TRIGGER file_words AFTER INSERT ON payloads WHEN new.record % 128 = 0 BEGIN
    INSERT INTO words
    SELECT scope, word.value, created_at, record
      FROM payloads CROSS JOIN records USING (record), json_each(payloads.words) AS word
     WHERE record > new.record - 128 AND record <= new.record
     ORDER BY 1, 2, 3, 4;
END;
