-- name: own_trial_subject_kept!
($5::text IS NULL OR agent_experience_python.subject_kept($1, $5, $6))

-- name: own_trial_subject_kept_absent!
num_nulls($5::text, $6::timestamptz) >= 0

-- name: run_not_erased
-- $3 to $6: the run, its record's ID, its subject's digest, and when it began. A tombstone names no run, so the
-- ID finds that. The lock makes this wait for an erasure that is under way.
(SELECT coalesce(bool_or(deleted_at IS NULL), true)
   FROM (SELECT deleted_at FROM agent_experience.experience_records
          WHERE experience_id = ANY ($4::uuid || ARRAY(
                SELECT experience_id FROM agent_experience.experience_records
                 WHERE @declared@ AND tenant_id = ($1::text[])[1] AND source_run_id = $3::uuid))
          ORDER BY experience_id FOR KEY SHARE) own)
AND (SELECT @own_trial_subject_kept@ WHERE @declared@)

-- name: assignment
-- $7 to $12: its arm, the instant, its subject, deadline and model, and whether this is its entry.
SELECT least($8::timestamptz, clock_timestamp()) AS at, $7::text AS arm, $9::text AS subject,
       $10::timestamptz AS deadline, $11::text AS model, $12::boolean AS entry
 WHERE @declared@ AND @run_not_erased@

-- name: enter_run
INSERT INTO agent_experience_python.trial_runs AS t (scope, run_id, subject, deadline_at, model, arm, assigned_at)
SELECT $1, $3, subject, deadline, model, CASE WHEN entry THEN arm END, CASE WHEN entry THEN at END FROM given
ON CONFLICT (scope_key, run_id) DO UPDATE
   SET arm = excluded.arm, assigned_at = excluded.assigned_at, subject = coalesce(t.subject, excluded.subject),
       model = coalesce(t.model, excluded.model)
 WHERE t.arm IS NULL
RETURNING arm

-- name: own_enter_run!
entered AS (@enter_run@)

-- name: own_enter_run_absent
entered AS (SELECT)

-- name: own_enter_lessons
lessons AS (
    INSERT INTO agent_experience_python.trial_lessons (scope, run_id, lesson, experience_id, assigned_at)
    SELECT $1, $3, (SELECT lesson FROM agent_experience_python.notes n WHERE n.experience_id = live.experience_id),
           experience_id, at
      FROM live, given, entered
     WHERE entered.arm IS NOT NULL
    ON CONFLICT DO NOTHING
)

-- name: own_enter_lessons_absent
lessons AS (SELECT)

-- name: assign_records
WITH given AS MATERIALIZED (@assignment@), live AS MATERIALIZED (
    SELECT r.*, revision
      FROM given, (SELECT * FROM unnest((SELECT $13::uuid[]), (SELECT $14::bigint[])) AS named (id, revision)
                    ORDER BY id) named,
           LATERAL (SELECT experience_id, @scope_columns@ FROM agent_experience.experience_records r
                     WHERE @declared@ AND experience_id = named.id AND @same_scope@ AND deleted_at IS NULL
                    OFFSET 0 FOR KEY SHARE) r
), @own_enter_run@, @own_enter_lessons@
INSERT INTO agent_experience.experience_holdout_assignments
       (run_id, experience_id, @scope_columns@, revision, arm, assigned_at)
SELECT $3, experience_id, @scope_columns@, revision, arm, at FROM live, given
ON CONFLICT DO NOTHING

-- name: assign_provider
WITH given AS MATERIALIZED (@assignment@), @own_enter_run@
INSERT INTO agent_experience.experience_provider_holdout_assignments
       (run_id, provider_key, @scope_columns@, arm, assigned_at)
SELECT $3, $13, @scope_values@, arm, at FROM given
ON CONFLICT DO NOTHING

-- name: end_run
INSERT INTO agent_experience_python.trial_runs AS t
       (scope, run_id, subject, deadline_at, model, outcome, failed_calls, tool_calls, tokens)
SELECT $1, $3, $7, $8, $9, $10, $11, $12, $13 WHERE @declared@ AND @run_not_erased@
ON CONFLICT (scope_key, run_id) DO UPDATE
   SET outcome = greatest(t.outcome, excluded.outcome), subject = coalesce(t.subject, excluded.subject),
       model = coalesce(excluded.model, t.model), failed_calls = excluded.failed_calls,
       tool_calls = excluded.tool_calls, tokens = excluded.tokens

-- name: refute_run!
UPDATE agent_experience_python.trial_runs SET outcome = 2 WHERE @declared@ AND @by_scope_key@ AND run_id = $3

-- name: trial_sums!
-- $3 is the present.
count(*) FILTER (WHERE outcome = 1),
count(*) FILTER (WHERE outcome <> 1 OR outcome IS NULL AND deadline_at <= $3::timestamptz),
count(*) FILTER (WHERE outcome IS NULL AND deadline_at > $3),
count(failed_calls), coalesce(sum(failed_calls::float8), 0), coalesce(sum(failed_calls::float8 * failed_calls), 0),
count(tool_calls), coalesce(sum(tool_calls::float8), 0), coalesce(sum(tool_calls::float8 * tool_calls), 0),
count(tokens), coalesce(sum(tokens::float8), 0), coalesce(sum(tokens::float8 * tokens), 0)

-- name: since!
assigned_at >= coalesce($4::timestamptz, '-infinity')

-- name: trial_counts
-- The scope's runs and each lesson's, from one snapshot. A sealed record's task ID is empty.
WITH by_lesson AS (
    SELECT lesson, CASE WHEN $5 THEN model END AS model, arm, @trial_sums@
      FROM (SELECT run_id, lesson FROM agent_experience_python.trial_lessons
             WHERE @declared@ AND @by_scope_key@ AND @since@) named
      JOIN agent_experience_python.trial_runs USING (run_id)
     WHERE @by_scope_key@
     GROUP BY 1, 2, 3
)
SELECT experience_id, (SELECT coalesce(@task_id@, '') FROM agent_experience.experience_records r
                        WHERE r.experience_id = latest.experience_id AND deleted_at IS NULL), by_lesson.*
  FROM by_lesson,
       LATERAL (SELECT experience_id FROM agent_experience_python.trial_lessons
                 WHERE @by_scope_key@ AND lesson = by_lesson.lesson ORDER BY assigned_at DESC LIMIT 1) latest
 UNION ALL
SELECT NULL, NULL, NULL, CASE WHEN $5 THEN model END, arm, @trial_sums@
  FROM agent_experience_python.trial_runs
 WHERE @declared@ AND @by_scope_key@ AND @since@
 GROUP BY 4, 5

-- name: provider_counts
SELECT NULL, NULL, NULL, CASE WHEN $5 THEN model END, given.arm, @trial_sums@
  FROM (SELECT run_id, arm FROM agent_experience.experience_provider_holdout_assignments r
         WHERE @declared@ AND @in_scope@ AND provider_key = $6 AND @since@) given
  JOIN agent_experience_python.trial_runs USING (run_id)
 WHERE @by_scope_key@
 GROUP BY 4, 5

-- name: run_facts
-- The outcome and the model of the own record of `page`'s run. $5 is the model's key.
LEFT JOIN LATERAL (
    SELECT CASE WHEN @readable@ THEN payload #>> '{outcome,status}' END AS outcome,
           payload #>> ARRAY['environment', 'metadata', $5::text] AS model,
           CASE WHEN @sealed@ THEN experience_id END AS sealed
      FROM (SELECT * FROM agent_experience.experience_records
             WHERE tenant_id = ($1::text[])[1] AND source_run_id = page.run_id OFFSET 0) r
     WHERE @same_scope@ AND deleted_at IS NULL
     ORDER BY created_at, experience_id LIMIT 1) own ON true

-- name: assigned_ticks!
(extract(epoch FROM least(greatest(assigned_at, '0001-01-01Z'), '9999-12-31Z')) * 10000000)::bigint

-- name: walked_scope!
-- No index serves this, and the planner takes it to keep half the rows, so a page walks the key and sorts nothing.
coalesce(@same_scope@, false)

-- name: assignment_rows
SELECT run_id, arm, page.experience_id, @assigned_ticks@, own.outcome, own.model,
       (SELECT payload #>> ARRAY['environment', 'metadata', $5::text] FROM agent_experience.experience_records r
         WHERE r.experience_id = page.experience_id),
       own.sealed, (SELECT experience_id FROM agent_experience.experience_records r
                     WHERE r.experience_id = page.experience_id AND @sealed@)
  FROM (SELECT run_id, experience_id, arm, assigned_at FROM agent_experience.experience_holdout_assignments r
         WHERE @declared@ AND (run_id, experience_id) > ($6::uuid, $7::uuid) AND @walked_scope@ AND @since@
         ORDER BY run_id, experience_id LIMIT $3) page
  @run_facts@
 ORDER BY run_id, page.experience_id

-- name: provider_rows
SELECT run_id, arm, '00000000-0000-0000-0000-000000000000'::uuid, @assigned_ticks@, own.outcome, own.model, NULL,
       own.sealed, NULL
  FROM (SELECT run_id, arm, assigned_at FROM agent_experience.experience_provider_holdout_assignments r
         WHERE @declared@ AND tenant_id = ($1::text[])[1] AND run_id > $6 AND provider_key = $7
           AND @walked_scope@ AND @since@
         ORDER BY run_id LIMIT $3) page
  @run_facts@
 ORDER BY run_id

-- name: read_view
SELECT view FROM agent_experience_python.benefit_views WHERE @declared@ AND @by_scope_key@

-- name: write_view
INSERT INTO agent_experience_python.benefit_views (scope, view) SELECT $1, $3 WHERE @declared@
ON CONFLICT (scope_key) DO UPDATE SET view = excluded.view
