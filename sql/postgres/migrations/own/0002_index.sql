-- The text index, and reading it. Only its triggers write it, holding the scope's row.

CREATE TABLE agent_experience_python.scopes (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    scope text[] NOT NULL,
    epoch bigint NOT NULL DEFAULT uuid_hash_extended(gen_random_uuid(), 0),
    slots integer NOT NULL DEFAULT 0,
    wordings integer NOT NULL DEFAULT 0,
    EXCLUDE USING hash (scope WITH =)  -- Unique, at any length: a B-tree refuses a long key.
) WITH (fillfactor = 50);

-- How the runs with one set of steps ended.
CREATE TABLE agent_experience_python.lessons (
    number bigint,
    lesson bigint,
    verified integer NOT NULL,
    failed integer NOT NULL,
    records integer NOT NULL,
    PRIMARY KEY (number, lesson)
) WITH (fillfactor = 80);

-- Eligible records that repeat each other share one wording, which holds the standing of the best of them.
CREATE TABLE agent_experience_python.wordings (
    number bigint,
    slot integer,
    key text COLLATE "C" NOT NULL,
    terms text NOT NULL,
    lesson bigint NOT NULL,
    has_fix boolean NOT NULL,
    model_authored boolean NOT NULL,
    metadata text NOT NULL,
    head uuid NOT NULL,
    status text NOT NULL,
    confidence double precision NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    lent_until timestamptz,  -- If the head is another scope's record, its grant's expiry. Such a wording has no copies.
    PRIMARY KEY (number, slot)
) WITH (fillfactor = 90);
CREATE INDEX wordings_by_lapse ON agent_experience_python.wordings (number, lent_until) WHERE lent_until IS NOT NULL;
-- An expression, so that each look-up fits one index only and stale statistics cannot choose the other.
CREATE UNIQUE INDEX wordings_by_key ON agent_experience_python.wordings ((key || number::text));

CREATE TABLE agent_experience_python.copies (
    experience_id uuid,
    number bigint,
    slot integer,
    status text NOT NULL,
    confidence double precision NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    whole boolean NOT NULL,  -- Whether this is the wording of the record's whole request.
    PRIMARY KEY (experience_id, number, slot)
);
CREATE INDEX copies_by_standing ON agent_experience_python.copies (number, slot, confidence, updated_at);

-- Bit n of a block says whether the wording in slot 8192 * block + n holds the term.
CREATE TABLE agent_experience_python.postings (
    number bigint,
    term text COLLATE "C",
    block integer,
    bits bytea NOT NULL,
    PRIMARY KEY (number, term, block)
) WITH (fillfactor = 60);

-- Recurring failures. A key is the digest of a tool's name and an error class, which only a record can spell out.
CREATE TABLE agent_experience_python.failures (
    number bigint,
    key text COLLATE "C",
    runs integer NOT NULL,
    calls bigint NOT NULL,
    fixed_runs integer NOT NULL,
    solving_runs integer NOT NULL,
    PRIMARY KEY (number, key)
) WITH (fillfactor = 80);
-- A negated number, so that a look-up by key fits the primary key only.
CREATE INDEX failures_by_rank ON agent_experience_python.failures ((-number), (solving_runs > 0), (-runs), key);

CREATE TABLE agent_experience_python.occurrences (
    experience_id uuid,
    key text COLLATE "C",
    number bigint NOT NULL,
    calls integer NOT NULL,
    fixed boolean NOT NULL,
    solving boolean NOT NULL,  -- Fixed, in a record of an eligible status.
    confidence double precision NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (experience_id, key)
);
CREATE INDEX occurrences_by_standing ON agent_experience_python.occurrences (number, key, solving, confidence, created_at);

-- Changes that could not be filed without failing their transaction. The scope's next write files them.
CREATE TABLE agent_experience_python.backlog (
    scope text[] NOT NULL,
    experience_id uuid NOT NULL,
    is_new boolean NOT NULL
);

ALTER TABLE agent_experience_python.scopes ENABLE ROW LEVEL SECURITY;
ALTER TABLE agent_experience_python.backlog ENABLE ROW LEVEL SECURITY;
CREATE POLICY inside ON agent_experience_python.scopes USING (agent_experience_python.inside(scope));
CREATE POLICY inside ON agent_experience_python.backlog USING (agent_experience_python.inside(scope));

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY ARRAY['lessons', 'wordings', 'copies', 'postings', 'failures', 'occurrences'] LOOP
        EXECUTE format('ALTER TABLE agent_experience_python.%I ENABLE ROW LEVEL SECURITY', name);
        EXECUTE format(
            'CREATE POLICY inside ON agent_experience_python.%I'
            ' USING (number IN (SELECT number FROM agent_experience_python.scopes))', name);
    END LOOP;
END $$;

-- These two check the bounds once, where a policy would check each row.
-- To them a loan that has lapsed is a wording removed, though nothing was written.
CREATE FUNCTION agent_experience_python.read_postings(
    p_scope text[], p_terms text[],
    OUT epoch bigint, OUT slots integer, OUT wordings integer,
    OUT terms text[], OUT blocks integer[], OUT bitmaps bytea[], OUT lapsed integer[]
)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    SELECT s.epoch # loans.ended, s.slots, s.wordings - loans.ended, found.*, loans.lapsed
      INTO epoch, slots, wordings, terms, blocks, bitmaps, lapsed
      FROM scopes s,
           LATERAL (SELECT count(*), array_agg(slot) FROM wordings w
                     WHERE w.number = s.number AND lent_until <= v_now) loans (ended, lapsed),
           LATERAL (SELECT array_agg(p.term), array_agg(p.block), array_agg(p.bits)
                      FROM unnest(p_terms) asked,
                           LATERAL (SELECT * FROM postings WHERE number = s.number AND term = asked OFFSET 0) p) found
     WHERE s.scope = p_scope AND inside(p_scope);
END $$;

CREATE FUNCTION agent_experience_python.read_candidates(
    p_scope text[], p_slots integer[], p_skip bigint[], p_since integer, p_catch_up integer
) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_memoize = off SET extra_float_digits = 1
AS $$
DECLARE
    v_now timestamptz := clock_timestamp();
BEGIN
    RETURN (
        SELECT json_build_array(ARRAY[s.epoch # loans.ended, s.slots, s.wordings - loans.ended], ARRAY(
            SELECT json_build_array(
                       w.slot, w.head, w.terms, w.lesson, w.has_fix, w.status, w.confidence,
                       (extract(epoch FROM w.created_at) * 10000000)::bigint,
                       (extract(epoch FROM w.updated_at) * 10000000)::bigint,
                       w.model_authored, w.metadata, coalesce(l.verified, 1), coalesce(l.failed, 0),
                       w.lent_until IS NOT NULL)
              FROM (SELECT unnest(p_slots)
                     UNION ALL
                    SELECT generate_series(p_since, least(s.slots, p_since + p_catch_up) - 1)) wanted (slot),
                   LATERAL (SELECT * FROM wordings WHERE number = s.number AND slot = wanted.slot OFFSET 0) w
              LEFT JOIN LATERAL (SELECT * FROM lessons WHERE number = s.number AND lesson = w.lesson OFFSET 0) l ON true
             WHERE (w.slot >= p_since OR w.lesson <> ALL (p_skip)) AND (w.lent_until IS NULL OR w.lent_until > v_now)))
          FROM scopes s, LATERAL (SELECT count(*) FROM wordings WHERE number = s.number AND lent_until <= v_now) loans (ended)
         WHERE s.scope = p_scope AND inside(p_scope));
END $$;

REVOKE EXECUTE ON FUNCTION agent_experience_python.read_postings, agent_experience_python.read_candidates FROM PUBLIC;
