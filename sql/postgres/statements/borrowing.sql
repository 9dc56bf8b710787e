-- A fragment that begins `borrows_` is replaced by its `_absent` twin where the grants cannot be read.

-- name: owner_scope!
ARRAY[r.tenant_id, r.application_id, r.project_id, r.team_id, r.agent_id, r.user_id]

-- name: live_grants!
-- Those whose recipient is the caller's scope.
agent_experience.experience_grants g
 WHERE g.recipient_tenant_id = ($1::text[])[1] AND g.recipient_application_id = ($1::text[])[2]
   AND g.recipient_project_id = ($1::text[])[3]
   AND ARRAY[g.recipient_team_id, g.recipient_agent_id, g.recipient_user_id]
       = ARRAY[($1::text[])[4], ($1::text[])[5], ($1::text[])[6]]
   AND g.revoked_at IS NULL AND g.expires_at > clock_timestamp()

-- name: granted_record!
g.experience_id = r.experience_id
AND ARRAY[g.tenant_id, g.application_id, g.project_id, g.team_id, g.agent_id, g.user_id] = @owner_scope@

-- name: own_reach
SELECT (whole).*, note, permit FROM agent_experience_python.reach($1, $3)

-- name: own_reach_absent
-- The consents are read by name, since an older schema lacks their columns.
SELECT * FROM (
    SELECT r.*, NULL::text AS note,
           (SELECT ARRAY[grant_id::text, to_jsonb(g) ->> 'disclosure', to_jsonb(g) ->> 'approach_arguments',
                         to_jsonb(g) ->> 'recipe_excerpts']
              FROM @live_grants@ AND @granted_record@ ORDER BY grant_id LIMIT 1) AS permit
      FROM unnest((SELECT $3::uuid[])) wanted,
           LATERAL (SELECT * FROM agent_experience.experience_records WHERE experience_id = wanted OFFSET 0) r
    OFFSET 0) r
 WHERE @same_scope@ OR permit IS NOT NULL

-- name: borrows_reach!
@own_reach@

-- name: borrows_reach_absent
SELECT r.*, @own_note@::text AS note, NULL::text[] AS permit
  FROM agent_experience.experience_records r
 WHERE experience_id = ANY ($3::uuid[]) AND @in_scope@

-- name: reach_records
SELECT @record_columns@, note, @owner_scope@, permit FROM (@borrows_reach@) r WHERE @declared@ AND @readable@

-- name: borrows_records
-- The records that a search without our index may find.
(SELECT * FROM agent_experience.experience_records r WHERE @in_scope@
  UNION ALL
 SELECT r.* FROM (SELECT g.* FROM @live_grants@) g JOIN agent_experience.experience_records r ON @granted_record@)

-- name: borrows_records_absent
(SELECT * FROM agent_experience.experience_records r WHERE @in_scope@)

-- name: borrows_flag!
true

-- name: borrows_flag_absent!
false
