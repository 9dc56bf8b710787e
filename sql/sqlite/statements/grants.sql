-- name: grant_record(fields, id)^
SELECT record FROM records JOIN scopes USING (scope)
 WHERE experience_id = :id AND fields = :fields AND status <> 'Deleted';

-- name: grant_read(fields, id)^
SELECT recipients.fields, grant_id, disclosure, approach_arguments, recipe_excerpts, experience_id, reason,
       administrator_principal_id, issued_at, expires_at, revoked_at, revocation_reason
  FROM grants JOIN records USING (record) JOIN scopes AS recipients ON recipients.scope = recipient
 WHERE grant_id = :id AND grants.scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: grant_list(fields, id, at, after, most)
SELECT recipients.fields, grant_id, disclosure, approach_arguments, recipe_excerpts, experience_id, reason,
       administrator_principal_id, issued_at, expires_at, revoked_at, revocation_reason
  FROM grants JOIN records USING (record) JOIN scopes AS recipients ON recipients.scope = recipient
 WHERE grants.scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND (:id IS NULL OR experience_id = :id) AND (issued_at, grant_id) > (:at, :after)
 ORDER BY issued_at, grant_id
 LIMIT :most;

-- name: grant_events(id)
SELECT event_id, action, reason, administrator_principal_id, administrator_authorized_at, occurred_at
  FROM grant_events WHERE grant_id = :id ORDER BY action;

-- name: grant_add(id, experience_id, recipient, reason, administrator, issued_at, expires_at, disclosure, arguments, excerpts)$
-- Returns nothing if the ID is taken, or the recipient has an unrevoked grant on the record.
INSERT INTO grants (
    grant_id, record, scope, recipient, reason, administrator_principal_id, issued_at, expires_at, disclosure,
    approach_arguments, recipe_excerpts
)
SELECT :id, record, scope, :recipient, :reason, :administrator, :issued_at, :expires_at, :disclosure,
       :arguments, :excerpts
  FROM records WHERE experience_id = :experience_id
ON CONFLICT DO NOTHING
RETURNING record;

-- name: grant_revoke(id, at, reason)!
UPDATE grants SET revoked_at = :at, revocation_reason = :reason WHERE grant_id = :id;

-- name: grant_add_event(id, grant_id, action, reason, administrator, authorized_at, occurred_at)!
INSERT INTO grant_events (
    event_id, grant_id, action, reason, administrator_principal_id, administrator_authorized_at, expires_at,
    occurred_at, recorded_at
)
SELECT :id, grant_id, :action, :reason, :administrator, :authorized_at, expires_at, :occurred_at, :occurred_at
  FROM grants WHERE grant_id = :grant_id;

-- name: grants_due(fields, now)
SELECT grant_id FROM grants JOIN records USING (record)
 WHERE grants.scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND (expires_at <= :now OR status = 'Deleted')
 ORDER BY expires_at, grant_id;

-- name: grant_events_purge(ids)!
DELETE FROM grant_events WHERE grant_id IN (SELECT value FROM json_each(:ids));

-- name: grants_purge(ids)!
DELETE FROM grants WHERE grant_id IN (SELECT value FROM json_each(:ids));

-- name: access_add(id, grant_id, experience_id, revision, disclosure, owner, recipient, principal, correlation_id, occurred_at, now)!
INSERT INTO grant_access (
    access_id, grant_id, experience_id, record_revision, disclosure, scope, recipient, principal_id,
    correlation_id, occurred_at, recorded_at
)
VALUES (
    :id, :grant_id, :experience_id, :revision, :disclosure, :owner, :recipient, :principal,
    :correlation_id, :occurred_at, :now
);

-- name: access_list(fields, id, at, after, most)
SELECT recipients.fields, access_id, grant_id, experience_id, record_revision, disclosure, principal_id,
       correlation_id, occurred_at, recorded_at
  FROM grant_access JOIN scopes AS recipients ON recipients.scope = recipient
 WHERE grant_access.scope = (SELECT scope FROM scopes WHERE fields = :fields)
   AND (:id IS NULL OR experience_id = :id) AND (occurred_at, access_id) > (:at, :after)
 ORDER BY occurred_at, access_id
 LIMIT :most;

-- name: access_due(fields, subtree, cutoff, most)
-- A scope lies in the subtree if it has each field that the root sets.
SELECT access_id, count(*) OVER () FROM grant_access
 WHERE recorded_at < :cutoff AND scope IN (
       SELECT scope FROM scopes
        WHERE fields = :fields OR :subtree AND NOT EXISTS (
              SELECT 1 FROM json_each(:fields) AS root
               WHERE root.value IS NOT NULL AND root.value IS NOT json_extract(fields, root.fullkey)))
 ORDER BY recorded_at, access_id
 LIMIT :most;

-- name: access_purge(ids)!
DELETE FROM grant_access WHERE access_id IN (SELECT value FROM json_each(:ids));
