-- name: recipient_columns!
recipient_tenant_id, recipient_application_id, recipient_project_id,
recipient_team_id, recipient_agent_id, recipient_user_id

-- name: grant_columns!
ARRAY[@recipient_columns@], grant_id::text, disclosure, approach_arguments::text, recipe_excerpts::text,
experience_id::text, reason, administrator_principal_id, (extract(epoch FROM issued_at) * 10000000)::bigint,
(extract(epoch FROM least(expires_at, '9999-12-31Z')) * 10000000)::bigint,
(extract(epoch FROM revoked_at) * 10000000)::bigint, revocation_reason

-- name: grant_clock
SELECT (extract(epoch FROM clock_timestamp()) * 10000000)::bigint WHERE @declared@

-- name: grant_lock_record
-- An erasure under way is waited for, and one that comes later finds the grant.
SELECT r.experience_id, @sealed@ FROM agent_experience.experience_records r
 WHERE @declared@ AND r.experience_id = $3 AND @same_scope@ AND r.deleted_at IS NULL
   FOR KEY SHARE

-- name: grant_lock
SELECT experience_id, (SELECT deleted_at IS NULL AND payload_version = 2 FROM agent_experience.experience_records
                        WHERE experience_id = r.experience_id)
  FROM agent_experience.experience_grants r
 WHERE @declared@ AND grant_id = $3 AND @same_scope@
   FOR UPDATE

-- name: grant_read
SELECT ARRAY(SELECT ROW(event_id::text, action, reason, administrator_principal_id,
                        (extract(epoch FROM administrator_authorized_at) * 10000000)::bigint,
                        (extract(epoch FROM occurred_at) * 10000000)::bigint)
               FROM agent_experience.experience_grant_events WHERE grant_id = $3 ORDER BY action, event_id),
       @grant_columns@
  FROM agent_experience.experience_grants r
 WHERE @declared@ AND grant_id = $3 AND @same_scope@

-- name: grant_list
SELECT @grant_columns@ FROM agent_experience.experience_grants r
 WHERE @declared@ AND @in_scope@ AND ($3::uuid IS NULL OR r.experience_id = $3)
   AND (r.issued_at, r.grant_id) > ($4, $5)
 ORDER BY r.issued_at, r.grant_id
 LIMIT $6

-- name: grant_add
-- Returns nothing if the ID is taken in any scope, or the recipient has an unrevoked grant on the record.
INSERT INTO agent_experience.experience_grants (
    @scope_columns@, @recipient_columns@, grant_id, experience_id, reason, administrator_principal_id,
    issued_at, expires_at, disclosure, approach_arguments, recipe_excerpts)
SELECT @scope_values@, ($3::text[])[1], $3[2], $3[3], $3[4], $3[5], $3[6], $4, $5, $6, $7, $8, $9, $10,
       $11::text::jsonb, $12::text::jsonb
 WHERE @declared@
ON CONFLICT DO NOTHING
RETURNING grant_id

-- name: grant_revoke!
UPDATE agent_experience.experience_grants r SET revoked_at = $4, revocation_reason = $5
 WHERE @declared@ AND grant_id = $3 AND @same_scope@

-- name: grant_add_event!
INSERT INTO agent_experience.experience_grant_events (
    @scope_columns@, @recipient_columns@, grant_id, experience_id, expires_at, disclosure,
    event_id, action, reason, administrator_principal_id, administrator_authorized_at, occurred_at, recorded_at)
SELECT @scope_columns@, @recipient_columns@, grant_id, experience_id, expires_at, disclosure,
       $4, $5, $6, $7, $8, $9, clock_timestamp()
  FROM agent_experience.experience_grants r
 WHERE @declared@ AND grant_id = $3 AND @same_scope@

-- name: grants_due
SELECT count(*) FROM agent_experience.experience_grants r
 WHERE @declared@ AND @in_scope@
   AND (expires_at <= least($3::timestamptz, clock_timestamp())
        OR EXISTS (SELECT FROM agent_experience.experience_records
                    WHERE experience_id = r.experience_id AND deleted_at IS NOT NULL))

-- name: grants_purge
SELECT agent_experience.purge_expired_grants(@scope_values@, $3, $4) WHERE @declared@

-- name: access_add!
-- $3 is a JSON array of rows. The caller is their recipient, and each names its owner's scope.
INSERT INTO agent_experience.experience_grant_access (
    @recipient_columns@, @scope_columns@, access_id, grant_id, experience_id, record_revision, disclosure,
    principal_id, correlation_id, occurred_at, recorded_at)
SELECT @scope_values@, owner ->> 'tenant', owner ->> 'application', owner ->> 'project', owner ->> 'team',
       owner ->> 'agent', owner ->> 'user', id, grant_id, experience_id, revision, disclosure,
       principal, correlation_id, occurred_at, clock_timestamp()
  FROM jsonb_to_recordset($3::text::jsonb) AS given (
       id uuid, grant_id uuid, experience_id uuid, revision bigint, disclosure text, owner jsonb,
       principal text, correlation_id text, occurred_at timestamptz)
 WHERE @declared@
ON CONFLICT DO NOTHING

-- name: access_list
SELECT ARRAY[@recipient_columns@], access_id::text, grant_id::text, experience_id::text, record_revision,
       disclosure, principal_id, correlation_id, (extract(epoch FROM occurred_at) * 10000000)::bigint,
       (extract(epoch FROM recorded_at) * 10000000)::bigint
  FROM agent_experience.experience_grant_access r
 WHERE @declared@ AND @in_scope@ AND ($3::uuid IS NULL OR r.experience_id = $3)
   AND (r.occurred_at, r.access_id) > ($4, $5)
 ORDER BY r.occurred_at, r.access_id
 LIMIT $6

-- name: access_due
SELECT count(*) FROM agent_experience.experience_grant_access
 WHERE @declared@ AND (tenant_id, application_id, project_id) = (($1::text[])[1], $1[2], $1[3])
   AND (team_id IS NOT DISTINCT FROM $1[4] OR $3 AND $1[4] IS NULL)
   AND (agent_id IS NOT DISTINCT FROM $1[5] OR $3 AND $1[5] IS NULL)
   AND (user_id IS NOT DISTINCT FROM $1[6] OR $3 AND $1[6] IS NULL)
   AND recorded_at < $4

-- name: access_purge
-- Rows remain too if the function finds the cutoff too recent.
SELECT purged, more_remain OR purge_outcome <> 'Purged'
  FROM agent_experience.purge_grant_access(@scope_values@, $3, $4, $5)
 WHERE @declared@

-- name: rows_restricted
SELECT row_security_active($1::text)
