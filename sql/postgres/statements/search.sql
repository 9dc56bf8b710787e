-- name: read_postings
SELECT * FROM agent_experience_python.read_postings($1, $3) WHERE @declared@

-- name: read_candidates
SELECT agent_experience_python.read_candidates($1, $3, $4, $5, $6) WHERE @declared@

-- name: search_by_function
SELECT @record_columns@, @owner_scope@ AS owner, relevance
  FROM agent_experience.search_experience_text(
           p_tenant_id => ($1::text[])[1], p_application_id => $1[2], p_project_id => $1[3], p_team_id => $1[4],
           p_agent_id => $1[5], p_user_id => $1[6], p_task_text => $3, p_statuses => $4, p_min_confidence => $5,
           p_limit => $6, p_exclude_model_authored => $7, p_with_grants => @borrows_flag@, p_minimum_matched_terms => $8) r
 WHERE @declared@ AND payload_version <= 2

-- name: search_by_query
-- What the contract's function does, for a role that may not call it.
WITH terms AS (
    SELECT array_agg(DISTINCT term) AS terms,
           array_agg(DISTINCT '''' || replace(replace(term, '\', '\\'), '''', '''''') || '''') AS quoted
      FROM ts_debug('english', $3), unnest(lexemes) term
     WHERE alias NOT IN ('hword_part', 'hword_asciipart', 'hword_numpart')
), asked AS MATERIALIZED (
    SELECT terms, cardinality(terms) AS size, array_to_string(quoted, ' | ')::tsquery AS any_term,
           array_to_string(quoted, ' & ')::tsquery AS every_term
      FROM terms
)
SELECT @record_columns@, @owner_scope@ AS owner, matched::real / size::real
  FROM asked, @borrows_records@ r,
       LATERAL (SELECT coalesce(search_vector_sealed, search_vector) AS words) own,
       LATERAL (SELECT length(words) - length(ts_delete(words, terms)) AS matched) counted
 WHERE @declared@ AND @readable@ AND status = ANY ($4::text[]) AND matched > 0
   AND (search_vector @@ any_term OR search_vector_sealed @@ any_term)
   AND reuse_confidence >= $5 AND (NOT $7 OR reflection_model_authored IS FALSE) AND matched >= least($8::integer, size)
 ORDER BY matched DESC, ts_rank_cd(words, CASE matched WHEN size THEN every_term ELSE any_term END, 32) DESC,
          experience_id
 LIMIT $6::integer
