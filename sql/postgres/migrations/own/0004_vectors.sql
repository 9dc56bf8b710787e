-- Finding a scope's nearest vectors.

-- One key for a scope, since its unset fields could be no index condition. Readers check the scope itself too.
CREATE INDEX ix_py_embeddings_newest ON agent_experience.experience_embeddings (
    hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id], 0),
    model_id, dimension, updated_at);

-- The planner inlines this, so a caller's order and limit reach the index.
CREATE FUNCTION agent_experience_python.vectors_in(p_scope text[])
RETURNS SETOF agent_experience.experience_embeddings LANGUAGE sql STABLE AS $$
    SELECT * FROM agent_experience.experience_embeddings
     WHERE hash_array_extended(ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id], 0)
           = hash_array_extended(p_scope, 0)
$$;

-- Null unless the record is eligible, is in this scope, and has none of the lessons to skip.
CREATE FUNCTION agent_experience_python.slot_of(p_id uuid, p_number bigint, p_skip bigint[]) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT c.slot FROM (SELECT number, slot FROM copies WHERE experience_id = p_id AND whole OFFSET 0) c
             WHERE c.number = p_number
               AND (p_skip = '{}'
                    OR (SELECT lesson FROM wordings WHERE number = p_number AND slot = c.slot) <> ALL (p_skip))
             LIMIT 1);
END $$;

-- The same for a record that is lent to the scope.
CREATE FUNCTION agent_experience_python.lent_slot(p_id uuid, p_number bigint, p_skip bigint[]) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT slot FROM (SELECT * FROM wordings WHERE key || number::text = p_id::text || ':' || p_number::text OFFSET 0) w
             WHERE lent_until > clock_timestamp() AND lesson <> ALL (p_skip));
END $$;

-- The vectors of the records that are lent to a scope. Only the key of a whole request has 37 bytes.
CREATE FUNCTION agent_experience_python.vectors_lent(p_number bigint, p_now timestamptz)
RETURNS TABLE (slot integer, lesson bigint, model_id text, dimension integer, embedding @vector_schema@.vector)
LANGUAGE sql STABLE AS $$
    SELECT w.slot, w.lesson, e.model_id, e.dimension, e.embedding
      FROM agent_experience_python.wordings w,
           LATERAL (SELECT model_id, dimension, embedding FROM agent_experience.experience_embeddings
                     WHERE experience_id = w.head OFFSET 0) e
     WHERE w.number = p_number AND w.lent_until > p_now AND octet_length(w.key) = 37
$$;

-- The vectors of a wording's best few copies. They have the same terms, so one may stand for all.
CREATE FUNCTION agent_experience_python.vectors_of(p_number bigint, p_slot integer)
RETURNS TABLE (model_id text, dimension integer, embedding @vector_schema@.vector)
LANGUAGE sql STABLE AS $$
    SELECT e.model_id, e.dimension, e.embedding
      FROM (SELECT experience_id, whole FROM agent_experience_python.copies WHERE number = p_number AND slot = p_slot
             ORDER BY confidence DESC, updated_at DESC LIMIT 16) c,
           LATERAL (SELECT model_id, dimension, embedding FROM agent_experience.experience_embeddings
                     WHERE experience_id = c.experience_id OFFSET 0) e
     WHERE c.whole
$$;

-- The sign keeps look-ups by slot off this index.
CREATE INDEX wordings_by_lesson ON agent_experience_python.wordings ((-number), lesson);

-- The first slots whose lessons are not skipped, found without reading those that are.
CREATE FUNCTION agent_experience_python.slots_outside(p_number bigint, p_skip bigint[], p_limit integer)
RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(
        SELECT w.slot
          FROM (SELECT int8range(NULL, NULL)::int8multirange - range_agg(int8range(lesson, lesson, '[]'))
                  FROM unnest(p_skip) lesson) outside (gaps),
               unnest(gaps) gap,
               LATERAL (SELECT slot FROM wordings
                         WHERE -number = -p_number AND lesson >= coalesce(lower(gap), -9223372036854775808)
                           AND lesson <= coalesce(upper(gap) - 1, 9223372036854775807) OFFSET 0) w
         LIMIT p_limit);
END $$;

CREATE FUNCTION agent_experience_python.cosine(a @vector_schema@.vector, b @vector_schema@.vector) RETURNS float8
LANGUAGE sql IMMUTABLE
RETURN 1 - coalesce(nullif(a OPERATOR(@vector_schema@.<=>) b, 'NaN'), 1);

-- HNSW takes 2,000 components, or 4,000 of half precision, in which only a unit vector is sure to fit.
CREATE FUNCTION agent_experience_python.hnsw_operand(p_vector text, p_width integer) RETURNS text
LANGUAGE sql STABLE
RETURN CASE WHEN p_width <= 2000 THEN format('(%s::%s.vector(%s))', p_vector, $name$@vector_schema@$name$, p_width)
            WHEN p_width <= 4000
            THEN format('(%2$s.l2_normalize(%1$s)::%2$s.halfvec(%3$s))', p_vector, $name$@vector_schema@$name$, p_width)
       END;

CREATE FUNCTION agent_experience_python.hnsw_index(p_width integer) RETURNS regclass
LANGUAGE sql STABLE
RETURN to_regclass('agent_experience.ix_experience_embeddings_hnsw_' || p_width::text);

CREATE FUNCTION agent_experience_python.has_hnsw(p_width integer) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_index WHERE indexrelid = agent_experience_python.hnsw_index(p_width) AND indisvalid);
END $$;

-- The statements that are due for this width to have its index. A build that was cut short leaves an invalid one.
CREATE FUNCTION agent_experience_python.hnsw_statements(p_width integer, p_manner text) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
    v_index regclass := agent_experience_python.hnsw_index(p_width);
    v_operand text := agent_experience_python.hnsw_operand('embedding', p_width);
BEGIN
    IF v_operand IS NULL OR agent_experience_python.has_hnsw(p_width)
       OR EXISTS (SELECT FROM pg_stat_progress_create_index WHERE index_relid = v_index) THEN
        RETURN;
    END IF;
    IF v_index IS NOT NULL THEN
        RETURN NEXT format('DROP INDEX %s IF EXISTS %s', p_manner, v_index);
    END IF;
    RETURN NEXT format(
        'CREATE INDEX %s IF NOT EXISTS ix_experience_embeddings_hnsw_%s ON agent_experience.experience_embeddings'
        ' USING hnsw (%s %s.%s_cosine_ops) WHERE dimension = %2$s',
        p_manner, p_width, v_operand, $name$@vector_schema@$name$,
        CASE WHEN p_width <= 2000 THEN 'vector' ELSE 'halfvec' END);
END $$;

-- The widths at which some scope is large, and is searched in full for want of an index.
CREATE FUNCTION agent_experience_python.unindexed_widths() RETURNS integer[]
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = agent_experience_python, pg_temp AS $$
    SELECT ARRAY(
        SELECT DISTINCT dimension FROM agent_experience.experience_embeddings
         GROUP BY tenant_id, application_id, project_id, team_id, agent_id, user_id, model_id, dimension
        HAVING count(*) > 2000 AND hnsw_operand('embedding', dimension) IS NOT NULL AND NOT has_hnsw(dimension)
         ORDER BY 1)
$$;

-- An index fits only a statement that names its width. The parameters are those of `walk`.
-- It spells out `slot_of`, which would start an executor for each neighbour.
CREATE FUNCTION agent_experience_python.walk_statement(p_width integer) RETURNS text
LANGUAGE sql STABLE
RETURN format(
    'SELECT array_agg(slot), array_agg(agent_experience_python.cosine(embedding, $1))'
    '  FROM (SELECT slot, embedding'
    '          FROM (SELECT coalesce((SELECT c.slot'
    '                          FROM (SELECT number, slot FROM copies WHERE experience_id = e.experience_id AND whole'
    '                                OFFSET 0) c'
    '                         WHERE c.number = $3'
    '                           AND (cardinality($4) = 0 OR'
    '                                (SELECT lesson FROM wordings WHERE number = $3 AND slot = c.slot) <> ALL ($4))'
    '                         LIMIT 1), CASE WHEN $6 THEN lent_slot(experience_id, $3, $4) END) AS slot, embedding'
    '                  FROM agent_experience.experience_embeddings e'
    '                 WHERE dimension = %s'
    '                   AND (ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id, model_id] = $2'
    '                        OR $6 AND ARRAY[tenant_id, application_id, project_id, model_id] = $2[1:3] || $2[7])'
    '                 ORDER BY %s OPERATOR(%s.<=>) %s LIMIT $7) walked'
    '         WHERE slot IS NOT NULL LIMIT $5) kept',
    p_width, agent_experience_python.hnsw_operand('embedding', p_width), $name$@vector_schema@$name$,
    agent_experience_python.hnsw_operand('$1', p_width));

-- The usual widths have their statements written out, so that a connection plans each once.
DO $$
BEGIN
    EXECUTE format($function$
        CREATE FUNCTION agent_experience_python.walk(
            p_vector @vector_schema@.vector, p_scope_and_model text[], p_number bigint, p_skip bigint[], p_limit integer,
            p_borrows boolean, p_depth integer, OUT slots integer[], OUT cosines float8[]
        ) LANGUAGE plpgsql SET enable_sort = off AS %L
    $function$, $body$
        DECLARE
            v_width integer := @vector_schema@.vector_dims(p_vector);
        BEGIN
            PERFORM set_config('hnsw.iterative_scan', 'relaxed_order', true),
                    set_config('hnsw.ef_search', least(greatest(2 * p_limit, 40), 1000)::text, true);
            CASE v_width $body$ || (
                SELECT string_agg(format('WHEN %s THEN %s INTO slots, cosines; ',
                                         width, agent_experience_python.walk_statement(width)), '')
                  FROM unnest('{256,384,512,768,1024,1536,3072}'::integer[]) width) || $body$
            ELSE
                EXECUTE walk_statement(v_width) INTO slots, cosines USING $1, $2, $3, $4, $5, $6, $7;
            END CASE;
        END $body$);
END $$;

-- `p_epoch`, `p_size` and `p_newest` are those of the caller's last sample. `sampled` is null while that one serves.
CREATE FUNCTION agent_experience_python.read_nearest(
    p_scope text[], p_model text, p_vector text, p_limit integer, p_also uuid[], p_skip bigint[],
    p_sample integer, p_epoch bigint, p_size integer, p_newest text,
    OUT slots integer[], OUT cosines float8[], OUT candidates text, OUT also_cosines float8[], OUT mismatch text,
    OUT sampled integer, OUT centre real[], OUT epoch bigint, OUT size integer, OUT newest text
)
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = agent_experience_python, pg_temp SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
SET enable_bitmapscan = off SET jit = off SET datestyle = iso
AS $$
DECLARE
    v_vector @vector_schema@.vector := p_vector::@vector_schema@.vector;
    v_width integer := @vector_schema@.vector_dims(v_vector);
    v_number bigint;
    v_now timestamptz := clock_timestamp();
    v_borrows boolean;
    v_few constant integer := 500;
    v_outside integer[];
    v_depth integer;  -- How many of the nearest vectors may be looked at, if not all.
    v_searched boolean := false;
BEGIN
    SELECT s.number, s.epoch, EXISTS (SELECT FROM wordings w WHERE w.number = s.number AND lent_until > v_now)
      INTO v_number, epoch, v_borrows
      FROM scopes s WHERE s.scope = p_scope AND inside(p_scope);
    IF NOT FOUND THEN
        sampled := 0;
        RETURN;
    END IF;

    size := p_size;
    IF epoch IS DISTINCT FROM p_epoch OR size < 50 OR EXISTS (
        SELECT FROM vectors_in(p_scope)
         WHERE model_id = p_model AND dimension = v_width AND updated_at > p_newest::timestamptz
         ORDER BY updated_at OFFSET least(size / 10, 200) - 1
    ) THEN
        SELECT count(*), max(updated_at)::text INTO size, newest
          FROM ((SELECT updated_at FROM vectors_in(p_scope) WHERE model_id = p_model AND dimension = v_width
                  ORDER BY updated_at DESC LIMIT 20000)
                 UNION ALL
                (SELECT NULL FROM vectors_lent(v_number, v_now) WHERE model_id = p_model AND dimension = v_width
                  LIMIT 20000)) counted;
        SELECT count(*), @vector_schema@.avg(@vector_schema@.l2_normalize(embedding))::real[] INTO sampled, centre
          FROM (SELECT embedding
                  FROM (SELECT experience_id, embedding FROM vectors_in(p_scope)
                         WHERE model_id = p_model AND dimension = v_width ORDER BY updated_at DESC OFFSET 0) e
                 WHERE v_number IN (SELECT number FROM copies WHERE experience_id = e.experience_id AND whole OFFSET 0)
                 UNION ALL
                SELECT embedding FROM vectors_lent(v_number, v_now) WHERE model_id = p_model AND dimension = v_width
                 LIMIT p_sample) sample;
        IF sampled = 0 THEN
            mismatch := CASE
                WHEN EXISTS (SELECT FROM vectors_in(p_scope)
                              WHERE model_id = p_model AND slot_of(experience_id, v_number, '{}') IS NOT NULL)
                THEN 'DimensionMismatch'
                WHEN EXISTS (SELECT FROM vectors_in(p_scope) WHERE slot_of(experience_id, v_number, '{}') IS NOT NULL)
                THEN 'ModelMismatch' END;
            RETURN;
        END IF;
    END IF;

    -- A skipped lesson may have any number of copies, all nearer than the rest, and must not cost that many steps.
    IF p_skip <> '{}' THEN
        v_outside := slots_outside(v_number, p_skip, v_few + 1);
        v_depth := p_limit + 2000;
    END IF;
    IF cardinality(v_outside) <= v_few THEN
        SELECT array_agg(slot), array_agg(cosine) INTO slots, cosines
          FROM (SELECT slot, cosine(embedding, v_vector)
                  FROM (SELECT slot, e.embedding
                          FROM unnest(v_outside) slot,
                               LATERAL (SELECT embedding FROM vectors_of(v_number, slot)
                                         WHERE model_id = p_model AND dimension = v_width LIMIT 1) e
                         UNION ALL
                        SELECT slot, embedding FROM vectors_lent(v_number, v_now)
                         WHERE v_borrows AND model_id = p_model AND dimension = v_width AND lesson <> ALL (p_skip)) every
                 ORDER BY 2 DESC, 1 LIMIT p_limit) kept;
        v_searched := true;
    -- A walk passes over the other scopes' vectors too, each at several times the cost of one in a scan.
    -- Before 0.8, pgvector cannot resume a walk.
    ELSIF size > 1000 AND has_hnsw(v_width) AND @vector_schema@.vector_norm(v_vector) > 0
       AND current_setting('hnsw.max_scan_tuples', true) IS NOT NULL
       AND (size >= 20000 OR size::float8 * size > 8 * p_limit * (
               SELECT reltuples FROM pg_class WHERE oid = 'agent_experience.experience_embeddings'::regclass))
    THEN
        SELECT * INTO slots, cosines
          FROM walk(v_vector, p_scope || p_model, v_number, p_skip, p_limit, v_borrows, v_depth);
        v_searched := p_skip <> '{}' OR coalesce(cardinality(slots), 0) = p_limit;
    END IF;
    IF NOT v_searched THEN
        SELECT array_agg(slot), array_agg(cosine) INTO slots, cosines
          FROM (SELECT slot, cosine
                  FROM (SELECT coalesce(lent, slot_of(experience_id, v_number, p_skip)) AS slot, cosine
                          FROM (SELECT experience_id, cosine(embedding, v_vector), NULL::integer AS lent
                                  FROM vectors_in(p_scope) WHERE model_id = p_model AND dimension = v_width
                                 UNION ALL
                                SELECT NULL, cosine(embedding, v_vector), slot FROM vectors_lent(v_number, v_now)
                                 WHERE v_borrows AND model_id = p_model AND dimension = v_width AND lesson <> ALL (p_skip)
                                 ORDER BY 2 DESC, 1 LIMIT v_depth) sorted
                        OFFSET 0) placed
                 WHERE slot IS NOT NULL LIMIT p_limit) kept;
    END IF;
    candidates := read_candidates(p_scope, slots, '{}', NULL, 0);
    also_cosines := ARRAY(
        SELECT (SELECT cosine(embedding, v_vector)
                  FROM (SELECT * FROM agent_experience.experience_embeddings WHERE experience_id = wanted OFFSET 0) e
                 WHERE model_id = p_model AND dimension = v_width
                   AND (ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id] = p_scope
                        OR lent_slot(wanted, v_number, '{}') IS NOT NULL))
          FROM unnest(p_also) wanted);
END $$;

REVOKE EXECUTE ON FUNCTION
    agent_experience_python.read_nearest, agent_experience_python.unindexed_widths, agent_experience_python.walk,
    agent_experience_python.slot_of, agent_experience_python.vectors_in, agent_experience_python.lent_slot,
    agent_experience_python.vectors_lent, agent_experience_python.vectors_of, agent_experience_python.slots_outside
FROM PUBLIC;
