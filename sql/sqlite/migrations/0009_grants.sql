-- A grant lets one other scope read one record. It is live while it is unrevoked and `expires_at` lies ahead.

CREATE TABLE grants (
    grant_id TEXT NOT NULL PRIMARY KEY,
    record INTEGER NOT NULL REFERENCES records,
    scope INTEGER NOT NULL REFERENCES scopes,  -- The owner's, copied from the record.
    recipient INTEGER NOT NULL REFERENCES scopes CHECK (recipient <> scope),
    reason TEXT NOT NULL,
    administrator_principal_id TEXT NOT NULL,
    issued_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL CHECK (expires_at > issued_at),
    revoked_at INTEGER,
    revocation_reason TEXT CHECK ((revoked_at IS NULL) = (revocation_reason IS NULL)),
    disclosure TEXT NOT NULL CHECK (disclosure IN ('LessonOnly', 'LessonAndApproach', 'LessonApproachAndArguments')),
    approach_arguments TEXT CHECK ((approach_arguments IS NOT NULL) = (disclosure = 'LessonApproachAndArguments')),
    recipe_excerpts TEXT CHECK (recipe_excerpts IS NULL OR disclosure <> 'LessonOnly')
);
CREATE UNIQUE INDEX grants_by_recipient ON grants (recipient, record) WHERE revoked_at IS NULL;
CREATE INDEX grants_by_scope ON grants (scope, issued_at, grant_id);
CREATE INDEX grants_by_record ON grants (record);

CREATE TABLE grant_events (
    event_id TEXT NOT NULL PRIMARY KEY,
    grant_id TEXT NOT NULL REFERENCES grants,
    action TEXT NOT NULL CHECK (action IN ('Issued', 'Revoked')),
    reason TEXT NOT NULL,
    administrator_principal_id TEXT NOT NULL,
    administrator_authorized_at INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    occurred_at INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL,
    UNIQUE (grant_id, action)
);

-- One row for each record that a grant delivered. It outlives both.
CREATE TABLE grant_access (
    access_id TEXT NOT NULL PRIMARY KEY,
    grant_id TEXT NOT NULL,
    experience_id TEXT NOT NULL,
    record_revision INTEGER NOT NULL,
    disclosure TEXT NOT NULL,
    scope INTEGER NOT NULL REFERENCES scopes,
    recipient INTEGER NOT NULL REFERENCES scopes,
    principal_id TEXT NOT NULL,
    correlation_id TEXT,
    occurred_at INTEGER NOT NULL,
    recorded_at INTEGER NOT NULL
);
CREATE INDEX grant_access_by_scope ON grant_access (scope, occurred_at, access_id);

-- In these guards 2440587.5 is the Julian day of 1970-01-01, and a day has 864e9 ticks. SQLite's clock counts
-- milliseconds, so each allows it a second.

CREATE TRIGGER grant_is_sound BEFORE INSERT ON grants BEGIN
    SELECT CASE
        WHEN NOT EXISTS (SELECT 1 FROM records WHERE record = new.record AND scope = new.scope AND status <> 'Deleted')
        THEN RAISE(ABORT, 'a grant needs a live record of its own scope')
        WHEN (SELECT count(DISTINCT json_extract(fields, '$[0]', '$[1]', '$[2]'))
                FROM scopes WHERE scope IN (new.scope, new.recipient)) <> 1
        THEN RAISE(ABORT, 'a grant stays within its tenant, application and project')
        WHEN new.issued_at > (julianday() - 2440587.5) * 864e9 + 1e7
        THEN RAISE(ABORT, 'a grant is not issued in the future')
        WHEN new.revoked_at IS NULL AND new.expires_at - new.issued_at > 3653 * 864e9
        THEN RAISE(ABORT, 'a grant lasts at most 10 years')
    END;
END;

CREATE TRIGGER grant_only_narrows BEFORE UPDATE ON grants BEGIN
    SELECT CASE
        WHEN (new.grant_id, new.record, new.scope, new.recipient, new.reason, new.administrator_principal_id,
              new.issued_at, new.disclosure, new.approach_arguments, new.recipe_excerpts)
      IS NOT (old.grant_id, old.record, old.scope, old.recipient, old.reason, old.administrator_principal_id,
              old.issued_at, old.disclosure, old.approach_arguments, old.recipe_excerpts)
        THEN RAISE(ABORT, 'a grant keeps its terms')
        WHEN old.revoked_at IS NOT NULL
         AND (new.revoked_at, new.revocation_reason) IS NOT (old.revoked_at, old.revocation_reason)
        THEN RAISE(ABORT, 'a revocation never changes')
        WHEN new.expires_at > old.expires_at THEN RAISE(ABORT, 'a grant is never extended')
    END;
END;

-- A grant goes after its events, and those only once it has expired or its record has a tombstone.
CREATE TRIGGER grants_stay BEFORE DELETE ON grants
WHEN EXISTS (SELECT 1 FROM grant_events WHERE grant_id = old.grant_id) BEGIN
    SELECT RAISE(ABORT, 'a grant with events is only purged');
END;

CREATE TRIGGER grant_events_never_change BEFORE UPDATE ON grant_events BEGIN
    SELECT RAISE(ABORT, 'grant_events is append-only');
END;
CREATE TRIGGER grant_events_stay BEFORE DELETE ON grant_events
WHEN EXISTS (
    SELECT 1 FROM grants JOIN records USING (record)
     WHERE grant_id = old.grant_id AND status <> 'Deleted' AND expires_at > (julianday() - 2440587.5) * 864e9 + 1e7
) BEGIN
    SELECT RAISE(ABORT, 'grant_events is append-only');
END;

CREATE TRIGGER grant_access_never_changes BEFORE UPDATE ON grant_access BEGIN
    SELECT RAISE(ABORT, 'grant_access is append-only');
END;
CREATE TRIGGER grant_access_stays BEFORE DELETE ON grant_access
WHEN old.recorded_at > (julianday() - 2440587.5 - 30) * 864e9 + 1e7 BEGIN
    SELECT RAISE(ABORT, 'grant_access is append-only for 30 days');
END;
