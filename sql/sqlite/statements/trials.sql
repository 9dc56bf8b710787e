-- name: assign_record(scope, run_id, id, revision, arm, at)!
INSERT INTO holdout_assignments
SELECT scope, :run_id, experience_id, :revision, :arm, :at FROM records
 WHERE experience_id = :id AND scope = :scope AND status <> 'Deleted'
ON CONFLICT DO NOTHING;

-- name: assign_provider(scope, run_id, provider, arm, at)!
INSERT INTO provider_assignments VALUES (:scope, :run_id, :provider, :arm, :at) ON CONFLICT DO NOTHING;

-- name: enter_run(scope, run_id, subject, deadline, model, arm, at)$
-- Returns the arm if this gave the run one.
INSERT INTO trial_runs (scope, run_id, subject, deadline_at, model, arm, assigned_at)
VALUES (:scope, :run_id, :subject, :deadline, :model, :arm, :at)
ON CONFLICT (scope, run_id) DO UPDATE
   SET arm = excluded.arm, assigned_at = excluded.assigned_at, subject = coalesce(subject, excluded.subject),
       model = coalesce(model, excluded.model)
 WHERE arm IS NULL
RETURNING arm;

-- name: enter_lesson(scope, run_id, id, at)!
INSERT INTO trial_lessons
SELECT scope, :run_id, lesson, experience_id, :at FROM records
 WHERE experience_id = :id AND scope = :scope AND status <> 'Deleted'
ON CONFLICT DO NOTHING;

-- name: end_run(scope, run_id, subject, deadline, model, outcome, failed_calls, tool_calls, tokens)!
INSERT INTO trial_runs (scope, run_id, subject, deadline_at, model, outcome, failed_calls, tool_calls, tokens)
VALUES (:scope, :run_id, :subject, :deadline, :model, :outcome, :failed_calls, :tool_calls, :tokens)
ON CONFLICT (scope, run_id) DO UPDATE
   SET outcome = max(coalesce(outcome, 0), excluded.outcome), subject = coalesce(subject, excluded.subject),
       model = coalesce(excluded.model, model), failed_calls = excluded.failed_calls,
       tool_calls = excluded.tool_calls, tokens = excluded.tokens;

-- name: refute_run(fields, run_id)!
UPDATE trial_runs SET outcome = 2 WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields) AND run_id = :run_id;

-- name: trial_counts(scope, now, since, by_model, provider, lesson)
-- Sums one provider's runs, or one lesson's, or with neither all that were due a lesson.
SELECT iif(:by_model, model, NULL), arm,
       count(*) FILTER (WHERE outcome = 1),
       count(*) FILTER (WHERE outcome <> 1 OR outcome IS NULL AND deadline_at <= :now),
       count(*) FILTER (WHERE outcome IS NULL AND deadline_at > :now),
       count(failed_calls), total(failed_calls), total(1.0 * failed_calls * failed_calls),
       count(tool_calls), total(tool_calls), total(1.0 * tool_calls * tool_calls),
       count(tokens), total(tokens), total(1.0 * tokens * tokens)
  FROM (SELECT arm, model, outcome, deadline_at, failed_calls, tool_calls, tokens
          FROM trial_runs
         WHERE :provider IS NULL AND :lesson IS NULL AND scope = :scope AND assigned_at >= :since
         UNION ALL
        SELECT arm, model, outcome, deadline_at, failed_calls, tool_calls, tokens
          FROM trial_lessons AS named INDEXED BY trial_lessons_by_lesson CROSS JOIN trial_runs USING (scope, run_id)
         WHERE scope = :scope AND lesson = :lesson AND named.assigned_at >= :since
         UNION ALL
        SELECT given.arm, model, outcome, deadline_at, failed_calls, tool_calls, tokens
          FROM provider_assignments AS given CROSS JOIN trial_runs USING (scope, run_id)
         WHERE :provider IS NOT NULL AND scope = :scope AND provider_key = :provider AND given.assigned_at >= :since)
 GROUP BY 1, 2;

-- name: measured_lessons(scope, since)
-- Each lesson, with the copy that was assigned last.
SELECT latest.lesson, experience_id, task_id
  FROM (SELECT lesson, run_id, max(assigned_at)
          FROM trial_lessons INDEXED BY trial_lessons_by_lesson
         WHERE scope = :scope AND assigned_at >= :since
         GROUP BY lesson) AS latest
 CROSS JOIN trial_lessons AS named ON (named.scope, named.run_id, named.lesson) = (:scope, latest.run_id, latest.lesson)
 CROSS JOIN records USING (experience_id);

-- name: assignment_rows(fields, provider, run_id, id, since, most, model_path)
-- A provider's rows name no record, so they have the ID of zeros.
WITH page AS MATERIALIZED (
    SELECT * FROM (
        SELECT scope, run_id, experience_id, arm, assigned_at
          FROM holdout_assignments
         WHERE :provider IS NULL AND scope = (SELECT scope FROM scopes WHERE fields = :fields)
           AND (run_id, experience_id) > (:run_id, :id) AND assigned_at >= :since
         ORDER BY run_id, experience_id LIMIT :most)
     UNION ALL
    SELECT * FROM (
        SELECT scope, run_id, '00000000-0000-0000-0000-000000000000', arm, assigned_at
          FROM provider_assignments
         WHERE :provider IS NOT NULL AND scope = (SELECT scope FROM scopes WHERE fields = :fields)
           AND run_id > :run_id AND provider_key = :provider AND assigned_at >= :since
         ORDER BY run_id LIMIT :most)
)
SELECT page.run_id, arm, page.experience_id, assigned_at,
       (SELECT json_extract(CAST(payload AS TEXT), '$.outcome.status') FROM payloads WHERE record = own.record),
       json_extract(own.metadata, :model_path), json_extract(lesson.metadata, :model_path)
  FROM page
  LEFT JOIN records AS lesson ON lesson.experience_id = page.experience_id
  LEFT JOIN records AS own ON own.record = (
       SELECT record FROM records INDEXED BY records_by_run
        WHERE source_run_id = page.run_id AND scope = page.scope
        ORDER BY created_at, experience_id LIMIT 1)
 ORDER BY page.run_id, page.experience_id;

-- name: read_view(fields)$
SELECT view FROM benefit_views WHERE scope = (SELECT scope FROM scopes WHERE fields = :fields);

-- name: write_view(scope, view)!
INSERT OR REPLACE INTO benefit_views VALUES (:scope, :view);
