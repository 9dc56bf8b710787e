-- Guards hold for every role, the owner included, and in replica mode too.

-- Its argument names the setting by which a purge lets a DELETE through.
CREATE FUNCTION agent_experience.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND current_setting(TG_ARGV[0], true) = 'on' THEN
        RETURN OLD;
    END IF;
    RAISE insufficient_privilege USING MESSAGE = format('%s refuses %s', TG_TABLE_NAME, TG_OP);
END $$;

CREATE FUNCTION agent_experience.guard_record_update() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    refusal text;
BEGIN
    IF OLD.deleted_at IS NOT NULL THEN
        refusal := 'a tombstone never changes';
    ELSIF NEW.experience_id <> OLD.experience_id THEN
        refusal := 'a record keeps its ID';
    ELSIF NEW.revision < OLD.revision THEN
        refusal := 'a revision never falls';
    ELSIF NEW.status <> OLD.status AND NEW.revision = OLD.revision THEN
        refusal := 'a change of status needs a higher revision';
    ELSIF NEW.deleted_at IS NOT NULL THEN
        IF current_setting('agent_experience.purge_authorized', true) IS DISTINCT FROM 'on' THEN
            refusal := 'only purge_experience_record erases a record';
        ELSIF OLD.payload_version = 2
              AND current_setting('agent_experience.erasure_destroys_key', true) IS DISTINCT FROM 'on' THEN
            refusal := 'a sealed record is erased only together with its key';
        END IF;
    ELSIF (NEW.reuse_confidence, NEW.supporting_validations, NEW.contradictions)
          <> (OLD.reuse_confidence, OLD.supporting_validations, OLD.contradictions) THEN
        IF NEW.revision = OLD.revision OR NOT EXISTS (
            SELECT FROM agent_experience.lifecycle_events e
             WHERE e.experience_id = NEW.experience_id AND e.applied_revision = NEW.revision
               AND (e.new_reuse_confidence, e.new_supporting_validations, e.new_contradictions)
                   = (NEW.reuse_confidence, NEW.supporting_validations, NEW.contradictions)
        ) THEN
            refusal := 'a change of confidence needs a higher revision, and its event first';
        END IF;
    END IF;
    IF refusal IS NOT NULL THEN
        RAISE insufficient_privilege USING MESSAGE = refusal;
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION agent_experience.guard_grant() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changeable CONSTANT text[] := '{expires_at,revoked_at,revocation_reason}';
BEGIN
    IF TG_OP = 'INSERT' THEN
        IF NEW.issued_at > clock_timestamp() + interval '1 minute' THEN
            RAISE check_violation USING MESSAGE = 'a grant cannot be issued in the future',
                CONSTRAINT = 'experience_grants_issued_not_future';
        END IF;
    ELSIF TG_OP = 'UPDATE' THEN
        IF to_jsonb(NEW) - changeable <> to_jsonb(OLD) - changeable
           OR NEW.expires_at > OLD.expires_at
           OR OLD.revoked_at IS NOT NULL
              AND (NEW.revoked_at, NEW.revocation_reason) IS DISTINCT FROM (OLD.revoked_at, OLD.revocation_reason)
        THEN
            RAISE insufficient_privilege USING MESSAGE = 'a grant can only be shortened, or revoked once';
        END IF;
    ELSIF current_setting('agent_experience.purge_authorized', true) IS DISTINCT FROM 'on'
          AND EXISTS (SELECT FROM agent_experience.experience_grant_events e WHERE e.grant_id = OLD.grant_id) THEN
        RAISE insufficient_privilege USING MESSAGE = 'only a purge deletes a grant that has events';
    END IF;
    RETURN coalesce(NEW, OLD);
END $$;

CREATE TRIGGER guard_update BEFORE UPDATE ON agent_experience.experience_records
    FOR EACH ROW EXECUTE FUNCTION agent_experience.guard_record_update();
CREATE TRIGGER refuse_removal BEFORE DELETE OR TRUNCATE ON agent_experience.experience_records
    FOR EACH STATEMENT EXECUTE FUNCTION agent_experience.refuse_change();
ALTER TABLE agent_experience.experience_records
    ENABLE ALWAYS TRIGGER guard_update, ENABLE ALWAYS TRIGGER refuse_removal;

CREATE TRIGGER guard_change BEFORE INSERT OR UPDATE OR DELETE ON agent_experience.experience_grants
    FOR EACH ROW EXECUTE FUNCTION agent_experience.guard_grant();
CREATE TRIGGER refuse_truncate BEFORE TRUNCATE ON agent_experience.experience_grants
    FOR EACH STATEMENT EXECUTE FUNCTION agent_experience.refuse_change();
ALTER TABLE agent_experience.experience_grants
    ENABLE ALWAYS TRIGGER guard_change, ENABLE ALWAYS TRIGGER refuse_truncate;

DO $$
DECLARE
    log_table text;
    setting text;
BEGIN
    FOR log_table, setting IN VALUES
        ('lifecycle_events', 'agent_experience.purge_authorized'),
        ('confidence_evidence', 'agent_experience.purge_authorized'),
        ('reuse_feedback', 'agent_experience.purge_authorized'),
        ('reuse_feedback_exposures', 'agent_experience.purge_authorized'),
        ('experience_grant_events', 'agent_experience.purge_authorized'),
        ('experience_grant_access', 'agent_experience.access_purge_authorized')
    LOOP
        EXECUTE format(
            'CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON agent_experience.%1$I
                 FOR EACH STATEMENT EXECUTE FUNCTION agent_experience.refuse_change(%2$L);
             ALTER TABLE agent_experience.%1$I ENABLE ALWAYS TRIGGER append_only',
            log_table, setting);
    END LOOP;
END $$;
