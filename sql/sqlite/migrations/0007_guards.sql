-- Guards stop a mistaken UPDATE or DELETE from any connection. Whoever can write the file can still drop them,
-- and SQLite's REPLACE passes them by.
-- An erasure writes the record's tombstone first; only then may its log rows go, exposures before their feedback.

CREATE TRIGGER record_changes_by_event
BEFORE UPDATE ON records BEGIN
    SELECT CASE
        WHEN old.status = 'Deleted' THEN RAISE(ABORT, 'a tombstone never changes')
        WHEN (new.record, new.experience_id, new.scope) <> (old.record, old.experience_id, old.scope)
        THEN RAISE(ABORT, 'a record keeps its ID and its scope')
        WHEN new.revision < old.revision THEN RAISE(ABORT, 'a revision never falls')
        WHEN (new.revision, new.status, new.reuse_confidence, new.supporting_validations, new.contradictions)
           = (old.revision, old.status, old.reuse_confidence, old.supporting_validations, old.contradictions)
        THEN NULL
        WHEN new.revision <> old.revision + 1 THEN RAISE(ABORT, 'a change needs the next revision')
        WHEN (new.status, new.task_id, new.reuse_confidence, new.supporting_validations, new.contradictions)
           = ('Deleted', '(deleted)', 0, 0, 0)
        THEN NULL
        WHEN NOT EXISTS (
            SELECT 1 FROM lifecycle_events
             WHERE record = new.record AND applied_revision = new.revision AND current_status = new.status
               AND coalesce(new_reuse_confidence, old.reuse_confidence) = new.reuse_confidence
               AND coalesce(new_supporting_validations, old.supporting_validations) = new.supporting_validations
               AND coalesce(new_contradictions, old.contradictions) = new.contradictions
        ) THEN RAISE(ABORT, 'a change needs its event first')
    END;
END;

CREATE TRIGGER records_stay BEFORE DELETE ON records BEGIN
    SELECT RAISE(ABORT, 'a record is never deleted: erasing it leaves a tombstone');
END;

CREATE TRIGGER events_never_change BEFORE UPDATE ON lifecycle_events BEGIN
    SELECT RAISE(ABORT, 'lifecycle_events is append-only');
END;
CREATE TRIGGER events_stay BEFORE DELETE ON lifecycle_events
WHEN NOT EXISTS (SELECT 1 FROM records WHERE record = old.record AND status = 'Deleted') BEGIN
    SELECT RAISE(ABORT, 'lifecycle_events is append-only');
END;

CREATE TRIGGER evidence_never_changes BEFORE UPDATE ON confidence_evidence BEGIN
    SELECT RAISE(ABORT, 'confidence_evidence is append-only');
END;
CREATE TRIGGER evidence_stays BEFORE DELETE ON confidence_evidence
WHEN NOT EXISTS (SELECT 1 FROM records WHERE record = old.record AND status = 'Deleted') BEGIN
    SELECT RAISE(ABORT, 'confidence_evidence is append-only');
END;

CREATE TRIGGER exposures_never_change BEFORE UPDATE ON reuse_feedback_exposures BEGIN
    SELECT RAISE(ABORT, 'reuse_feedback_exposures is append-only');
END;
CREATE TRIGGER exposures_stay BEFORE DELETE ON reuse_feedback_exposures
WHEN NOT EXISTS (SELECT 1 FROM records WHERE experience_id = old.experience_id AND status = 'Deleted') BEGIN
    SELECT RAISE(ABORT, 'reuse_feedback_exposures is append-only');
END;

CREATE TRIGGER feedback_never_changes BEFORE UPDATE ON reuse_feedback BEGIN
    SELECT RAISE(ABORT, 'reuse_feedback is append-only');
END;
-- Feedback is stored with at least one exposure, so only an erasure leaves it with none.
CREATE TRIGGER feedback_stays BEFORE DELETE ON reuse_feedback
WHEN EXISTS (SELECT 1 FROM reuse_feedback_exposures WHERE feedback_id = old.feedback_id) BEGIN
    SELECT RAISE(ABORT, 'reuse_feedback is append-only');
END;
