-- name: reach_records(ids, fields, now)
SELECT experience_id, source_run_id, task_id, status, reuse_confidence, supporting_validations,
       contradictions, revision, created_at, updated_at, payload, note,
       owner.fields, grant_id, disclosure, approach_arguments, recipe_excerpts
  FROM scopes AS reader
 CROSS JOIN json_each(:ids) AS wanted
 CROSS JOIN records ON experience_id = wanted.value
 CROSS JOIN payloads USING (record)
 CROSS JOIN scopes AS owner ON owner.scope = records.scope
  LEFT JOIN grants ON recipient = reader.scope AND grants.record = records.record
        AND revoked_at IS NULL AND expires_at > :now
 WHERE reader.fields = :fields AND status <> 'Deleted' AND (records.scope = reader.scope OR grant_id IS NOT NULL);

-- name: index_state(fields, now)^
-- A loan that lapses counts as a wording removed, though nothing is written.
SELECT scopes.scope, (epoch >> 1) + count(lent_until), slots, scopes.wordings - count(lent_until)
  FROM scopes LEFT JOIN wordings INDEXED BY wordings_by_lapse ON wordings.scope = scopes.scope AND lent_until <= :now
 WHERE fields = :fields
 GROUP BY fields;

-- name: lapsed_loans(fields, now)
SELECT slot, head
  FROM wordings INDEXED BY wordings_by_lapse
 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND lent_until <= :now;

-- name: loans_posted(record)
SELECT scope, slot, terms, lent_until FROM wordings WHERE head = :record AND lent_until IS NOT NULL;

-- name: loans_due(record, now)
-- A conversation has a wording for each length of its opening. The longest is the one that was embedded.
SELECT recipient, expires_at, terms,
       experience_id || (row_number() OVER (PARTITION BY recipient ORDER BY terms LIKE '!%', length(terms) DESC) - 1)
  FROM grants
 CROSS JOIN records USING (record)
 CROSS JOIN copies ON copies.record = grants.record
 CROSS JOIN wordings ON wordings.scope = copies.scope AND wordings.slot = copies.slot
 WHERE grants.record = :record AND revoked_at IS NULL AND expires_at > :now;

-- name: add_loan(scope, slot, key, terms, record, until)!
INSERT INTO wordings (scope, slot, key, terms, head, lent_until) VALUES (:scope, :slot, :key, :terms, :record, :until);

-- name: lent_record(id)$
SELECT record FROM grants WHERE grant_id = :id;
