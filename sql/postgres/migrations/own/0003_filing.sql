-- Triggers that keep the index in step with the records, whichever library writes or erases them.

CREATE FUNCTION agent_experience_python.with_bit(bits bytea, place integer, value integer) RETURNS bytea
LANGUAGE sql IMMUTABLE
RETURN rtrim(
    set_bit(bits || decode(repeat('00', place / 8 + 1 - length(bits)), 'hex'), place, value), '\x00'::bytea);

-- Sets or clears a wording's bit under each of its terms, and under '#n' for each set bit n of their number.
CREATE FUNCTION agent_experience_python.post(p_number bigint, p_slot integer, p_terms text[], p_value integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_alone bytea := with_bit('', p_slot % 8192, p_value);
    v_terms text[] := '{}';
    v_term text;
    v_count integer;
BEGIN
    -- Loops, because each query would cost more to start than they take.
    FOREACH v_term IN ARRAY p_terms LOOP
        IF v_term NOT LIKE '~%' THEN
            v_terms := v_terms || v_term;
        END IF;
    END LOOP;
    v_count := least(cardinality(v_terms), 1023);
    FOR place IN 0..9 LOOP
        IF v_count >> place & 1 = 1 THEN
            v_terms := v_terms || ('#' || place::text);
        END IF;
    END LOOP;
    INSERT INTO postings AS p
    SELECT p_number, unnest(v_terms), p_slot / 8192, v_alone
    ON CONFLICT (number, term, block) DO UPDATE SET bits = with_bit(p.bits, p_slot % 8192, p_value);
    IF p_value = 0 THEN
        DELETE FROM postings WHERE number = p_number AND term = ANY (v_terms) AND block = p_slot / 8192 AND bits = '';
    END IF;
END $$;

-- What a sealed record may be filed under: its lexemes and their parts, and failure signatures. Its stop words go.
-- A wording with nothing left keeps a term that nobody asks for, so that its vector is still found.
CREATE FUNCTION agent_experience_python.sealed_wordings(p_wordings jsonb, p_lexemes tsvector) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    v_whole text := array_to_string(tsvector_to_array(p_lexemes), ' ');
    v_parts text := regexp_replace(v_whole, '[[:punct:]]+', ' ', 'g');
    v_known text[] := string_to_array(v_parts, ' ') || tsvector_to_array(to_tsvector('english', v_parts));
BEGIN
    RETURN (
        SELECT coalesce(jsonb_agg(jsonb_build_object('key', '=' || key, 'terms', coalesce(kept, '{.}') || lengths)
                                  ORDER BY ordinality), '[]')
          FROM ROWS FROM (jsonb_to_recordset(p_wordings) AS (key text, terms text[])) WITH ORDINALITY,
               LATERAL (SELECT array_agg(term) FILTER (
                                   WHERE term = ANY (v_known) OR term LIKE '!%'
                                      OR octet_length(term) > length(term) AND strpos(v_whole, term) > 0) AS kept,
                               array_agg('~0/' || split_part(term, '/', 2)) FILTER (WHERE term LIKE '~%/%') AS lengths
                          FROM unnest(terms) term) each);
END $$;

-- The row in `notes` for a record that came without one, from PostgreSQL's own lexemes.
CREATE FUNCTION agent_experience_python.derived_note(p_id uuid) RETURNS agent_experience_python.notes
LANGUAGE plpgsql AS $$
DECLARE
    r record;
    n agent_experience_python.notes;
    v_terms text[];
    v_request tsvector;
BEGIN
    SELECT * INTO r FROM agent_experience.experience_records WHERE experience_id = p_id;
    -- A sealed record's lexemes end with its lesson's, which by default open "Verified after N attempts".
    IF r.payload_version = 2 THEN
        v_request := ts_delete(r.search_vector_sealed, ARRAY(
            SELECT lexeme FROM unnest(r.search_vector_sealed)
             WHERE positions[1] >= (
                   SELECT max(place) FROM unnest(r.search_vector_sealed) a, unnest(a.positions) place,
                                          unnest(r.search_vector_sealed) b
                    WHERE a.lexeme = 'verifi' AND b.lexeme = 'attempt' AND place + 3 = ANY (b.positions))));
        v_request := v_request || to_tsvector('english', regexp_replace(array_to_string(ARRAY(
            SELECT lexeme FROM unnest(v_request) WHERE lexeme ~ '[[:punct:]]'), ' '), '[[:punct:]]+', ' ', 'g'));
    END IF;
    n.experience_id := p_id;
    n.scope := ARRAY[r.tenant_id, r.application_id, r.project_id, r.team_id, r.agent_id, r.user_id];
    n.verdict := r.payload -> 'outcome' ->> 'status';
    SELECT coalesce(jsonb_object_agg(key, value), '{}') INTO n.metadata
      FROM jsonb_each(jsonb_path_query_first(r.payload, '$.environment.metadata ? (@.type() == "object")'))
     WHERE jsonb_typeof(value) = 'string';
    SELECT hashtextextended(
               CASE r.payload_version WHEN 1 THEN r.task_id ELSE p_id::text END || coalesce(string_agg(
                   concat(call -> 'toolName', call ->> 'error' IS NULL,
                          jsonb_path_query_array(call, 'strict $.arguments.* ? (@.type() == "boolean")', '{}', true)),
                   '' ORDER BY place), ''), 0),
           coalesce(bool_or(fixed), false)
      INTO n.lesson, n.has_fix
      FROM (SELECT call, place,
                   call ->> 'error' IS NULL AND bool_or(call ->> 'error' IS NOT NULL)
                       OVER (PARTITION BY call -> 'toolName' ORDER BY place) AS fixed
              FROM jsonb_path_query(r.payload, '$.attempts[*].toolCalls[*]') WITH ORDINALITY calls (call, place)) calls;
    -- By tool alone: an error's class is core's to decide.
    SELECT coalesce(jsonb_agg(each), '[]') INTO n.failures
      FROM (SELECT left(encode(sha256(convert_to(concat(tool, E'\n'), 'UTF8')), 'hex'), 16) AS key,
                   count(*) FILTER (WHERE failed) AS calls,
                   coalesce(min(place) FILTER (WHERE failed) < max(place) FILTER (WHERE NOT failed), false) AS fixed
              FROM (SELECT coalesce(call ->> 'toolName', '') AS tool, call ->> 'error' IS NOT NULL AS failed, place
                      FROM jsonb_path_query(r.payload, '$.attempts[*].toolCalls[*]') WITH ORDINALITY calls (call, place)) calls
             GROUP BY tool HAVING bool_or(failed)) each;
    v_terms := ARRAY(
        SELECT term
          FROM unnest(tsvector_to_array(coalesce(v_request, to_tsvector('english', regexp_replace(
                   left(coalesce(nullif(btrim(r.payload ->> 'taskSummary'), ''), r.task_id), 4096),
                   '[[:punct:]]+', ' ', 'g'))))) term
         WHERE length(term) BETWEEN 2 AND 40 AND term !~ '[[:space:][:punct:]]' AND (term !~ '\d' OR term ~ '^[a-z]{1,4}\d{1,2}[a-z]?$'));
    n.wordings := CASE WHEN v_terms = '{}' OR r.payload_version > 2 THEN '[]' ELSE jsonb_build_array(jsonb_build_object(
        'terms', v_terms,
        'key', encode(substr(sha256(convert_to(
                   concat(n.lesson, n.metadata, r.reflection_model_authored, v_terms), 'UTF8')), 1, 16), 'base64')))
    END;
    RETURN n;
END $$;

CREATE FUNCTION agent_experience_python.tally(p_number bigint, n agent_experience_python.notes, p_change integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO lessons AS l
    VALUES (p_number, n.lesson, CASE n.verdict WHEN 'Verified' THEN p_change ELSE 0 END,
            CASE n.verdict WHEN 'Failed' THEN p_change ELSE 0 END, p_change)
    ON CONFLICT (number, lesson) DO UPDATE
       SET verified = l.verified + excluded.verified, failed = l.failed + excluded.failed,
           records = l.records + p_change;
    IF p_change < 0 THEN
        DELETE FROM lessons WHERE number = p_number AND lesson = n.lesson AND records = 0;
    END IF;
END $$;

CREATE FUNCTION agent_experience_python.tally_failure(o agent_experience_python.occurrences, p_change integer)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO failures AS f
    VALUES (o.number, o.key, p_change, o.calls * p_change, o.fixed::integer * p_change, o.solving::integer * p_change)
    ON CONFLICT (number, key) DO UPDATE
       SET runs = f.runs + p_change, calls = f.calls + excluded.calls, fixed_runs = f.fixed_runs + excluded.fixed_runs,
           solving_runs = f.solving_runs + excluded.solving_runs;
    IF p_change < 0 THEN
        DELETE FROM failures WHERE number = o.number AND key = o.key AND runs = 0;
    END IF;
END $$;

-- Brings the index up to date with one record, as it stands now.
CREATE FUNCTION agent_experience_python.file(p_number bigint, p_id uuid, p_is_new boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
    n agent_experience_python.notes;
    w record;
    v_slot integer;
    o agent_experience_python.occurrences;
    v_left integer[] := '{}';
    v_terms text;
BEGIN
    SELECT status, reuse_confidence, deleted_at, payload_version,
           least(greatest(created_at, '0001-01-01Z'), '9999-12-31Z') AS created_at,
           least(greatest(updated_at, '0001-01-01Z'), '9999-12-31Z') AS updated_at,
           reflection_model_authored IS NOT FALSE AS model_authored
      INTO r FROM agent_experience.experience_records WHERE experience_id = p_id;
    SELECT * INTO n FROM notes WHERE experience_id = p_id;
    IF p_is_new AND r.deleted_at IS NULL THEN
        IF n.experience_id IS NULL THEN
            n := derived_note(p_id);
            INSERT INTO notes VALUES (n.*);
        END IF;
        PERFORM tally(p_number, n, 1);
    END IF;
    IF r.payload_version = 2 AND r.deleted_at IS NULL AND n.metadata <> '' THEN  -- It has just been sealed.
        UPDATE notes
           SET note = CASE WHEN starts_with(note, 'aexp-sealed:v1:') THEN note END, metadata = '',
               wordings = sealed_wordings(wordings, (
                   SELECT search_vector_sealed FROM agent_experience.experience_records WHERE experience_id = p_id))
         WHERE experience_id = p_id RETURNING * INTO n;
    END IF;
    IF r.status = 'Revoked' AND n.verdict = 'Verified' THEN  -- It no longer speaks for its steps.
        UPDATE lessons SET verified = verified - 1 WHERE number = p_number AND lesson = n.lesson;
        UPDATE notes SET verdict = NULL WHERE experience_id = p_id;
    END IF;
    IF NOT p_is_new OR r.deleted_at IS NOT NULL THEN
        WITH gone AS (DELETE FROM copies WHERE experience_id = p_id RETURNING slot)
        SELECT coalesce(array_agg(slot), '{}') INTO v_left FROM gone;
        FOR o IN DELETE FROM occurrences WHERE experience_id = p_id RETURNING * LOOP
            PERFORM tally_failure(o, -1);
        END LOOP;
    END IF;
    IF r.deleted_at IS NULL AND r.payload_version <= 2 AND n.failures <> '[]' THEN
        FOR o IN
            INSERT INTO occurrences
            SELECT p_id, key, p_number, calls, fixed, fixed AND r.status IN ('Validated', 'Reinforced'),
                   r.reuse_confidence, r.created_at
              FROM jsonb_to_recordset(n.failures) AS (key text, calls integer, fixed boolean)
            ON CONFLICT DO NOTHING RETURNING *
        LOOP
            PERFORM tally_failure(o, 1);
        END LOOP;
    END IF;

    IF r.deleted_at IS NOT NULL THEN
        DELETE FROM notes WHERE experience_id = p_id;
        IF FOUND AND NOT p_is_new THEN
            PERFORM tally(p_number, n, -1);
        END IF;
    ELSIF r.payload_version > 2 THEN  -- An unknown format: nothing of it may stay readable here.
        UPDATE notes SET note = NULL, metadata = '{}', wordings = '[]', failures = '[]' WHERE experience_id = p_id;
    ELSIF r.status IN ('Validated', 'Reinforced') THEN
        FOR w IN
            SELECT * FROM ROWS FROM (jsonb_to_recordset(n.wordings) AS (key text, terms text[])) WITH ORDINALITY
        LOOP
            SELECT slot INTO v_slot FROM wordings WHERE key || number::text = w.key || p_number::text;
            IF FOUND THEN
                v_left := v_left || v_slot;
            ELSE
                UPDATE scopes SET slots = slots + 1, wordings = wordings + 1
                 WHERE number = p_number RETURNING slots - 1 INTO v_slot;
                INSERT INTO wordings
                VALUES (p_number, v_slot, w.key, array_to_string(w.terms, ' '), n.lesson, n.has_fix, r.model_authored,
                        n.metadata, p_id, r.status, r.reuse_confidence, r.created_at, r.updated_at);
                PERFORM post(p_number, v_slot, w.terms, 1);
            END IF;
            INSERT INTO copies
            VALUES (p_id, p_number, v_slot, r.status, r.reuse_confidence, r.created_at, r.updated_at, w.ordinality = 1)
            ON CONFLICT DO NOTHING;
        END LOOP;
    END IF;

    -- The most trusted copy stands for a wording, and among equals the most recent. With no copy it goes.
    FOREACH v_slot IN ARRAY v_left LOOP
        UPDATE wordings
           SET head = c.experience_id, status = c.status, confidence = c.confidence,
               created_at = c.created_at, updated_at = c.updated_at
          FROM (SELECT * FROM copies WHERE number = p_number AND slot = v_slot
                 ORDER BY confidence DESC, updated_at DESC LIMIT 1) c
         WHERE wordings.number = p_number AND wordings.slot = v_slot;
        IF NOT FOUND THEN
            DELETE FROM wordings WHERE number = p_number AND slot = v_slot RETURNING terms INTO v_terms;
            PERFORM post(p_number, v_slot, string_to_array(v_terms, ' '), 0);
            UPDATE scopes SET wordings = wordings - 1, epoch = DEFAULT WHERE number = p_number;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION agent_experience_python.file_in_scope(p_scope text[], p_id uuid, p_is_new boolean)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_number bigint;
    waiting record;
BEGIN
    SELECT number INTO v_number FROM scopes WHERE scope = p_scope FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        INSERT INTO scopes (scope) VALUES (p_scope) ON CONFLICT DO NOTHING;
        SELECT number INTO STRICT v_number FROM scopes WHERE scope = p_scope FOR NO KEY UPDATE;
    END IF;
    IF EXISTS (SELECT FROM backlog WHERE scope = p_scope) THEN
        FOR waiting IN
            WITH taken AS (DELETE FROM backlog WHERE scope = p_scope RETURNING experience_id, is_new)
            SELECT * FROM taken ORDER BY is_new DESC  -- A record is counted before it is changed.
        LOOP
            PERFORM file(v_number, waiting.experience_id, waiting.is_new);
        END LOOP;
    END IF;
    PERFORM file(v_number, p_id, p_is_new);
END $$;

CREATE FUNCTION agent_experience_python.on_record_change() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    v_scope text[] := ARRAY[NEW.tenant_id, NEW.application_id, NEW.project_id, NEW.team_id, NEW.agent_id, NEW.user_id];
    v_first text := nullif(current_setting('agent_experience_python.first_scope', true), '');
BEGIN
    v_first := coalesce(v_first, set_config('agent_experience_python.first_scope', v_scope::text, true));
    -- Read committed cannot clash within one scope. An erasure or a sealing takes effect whole or not at all.
    IF current_setting('transaction_isolation') = 'read committed' AND v_first = v_scope::text
       OR NEW.deleted_at IS NOT NULL OR TG_OP = 'UPDATE' AND NEW.payload_version <> OLD.payload_version THEN
        PERFORM file_in_scope(v_scope, NEW.experience_id, TG_OP = 'INSERT');
        RETURN NULL;
    END IF;
    BEGIN
        PERFORM file_in_scope(v_scope, NEW.experience_id, TG_OP = 'INSERT');
    EXCEPTION WHEN serialization_failure OR deadlock_detected THEN  -- The host's own work must not be lost over our index.
        INSERT INTO backlog VALUES (v_scope, NEW.experience_id, TG_OP = 'INSERT');
    END;
    RETURN NULL;
END $$;

CREATE INDEX notes_by_lesson ON agent_experience_python.notes (lesson, experience_id);
CREATE INDEX backlog_by_scope ON agent_experience_python.backlog USING hash (scope);

REVOKE EXECUTE ON FUNCTION
    agent_experience_python.post, agent_experience_python.derived_note, agent_experience_python.tally,
    agent_experience_python.tally_failure,
    agent_experience_python.file, agent_experience_python.file_in_scope, agent_experience_python.on_record_change
FROM PUBLIC;

-- Deferred to the commit, so that a long transaction of the host's does not hold the scope's row.
CREATE CONSTRAINT TRIGGER py_file_record AFTER INSERT OR UPDATE ON agent_experience.experience_records
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION agent_experience_python.on_record_change();

DO $$
DECLARE
    v_path text := current_setting('search_path');
BEGIN
    PERFORM set_config('search_path', 'agent_experience_python, pg_temp', true);
    PERFORM set_config('enable_seqscan', 'off', true);
    PERFORM file_in_scope(
                ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id], experience_id, true)
       FROM (SELECT * FROM agent_experience.experience_records WHERE deleted_at IS NULL ORDER BY created_at) oldest_first;
    PERFORM set_config('search_path', v_path, true);
END $$;
