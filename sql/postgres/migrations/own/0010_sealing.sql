-- Swaps a note for its sealed form, in the transaction that sealed its record. At the commit a plain one is dropped.
CREATE FUNCTION agent_experience_python.seal_note(p_scope text[], p_id uuid, p_note text) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = agent_experience_python, pg_temp AS $$
    UPDATE notes SET note = p_note
     WHERE experience_id = p_id AND scope = p_scope AND inside(p_scope)
       AND metadata <> '' AND starts_with(p_note, 'aexp-sealed:v1:')
       AND EXISTS (SELECT FROM agent_experience.experience_records WHERE experience_id = p_id AND payload_version = 2)
$$;

REVOKE EXECUTE ON FUNCTION agent_experience_python.seal_note FROM PUBLIC;
