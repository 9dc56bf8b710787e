ALTER TABLE lifecycle_events ADD COLUMN replacement_experience_id TEXT;

CREATE INDEX records_by_lesson ON records (scope, lesson, experience_id);
