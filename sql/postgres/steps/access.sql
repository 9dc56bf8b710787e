-- Grants the named role, and again each role that an earlier migration granted, which keeps its opt-ins.
DO $step$
DECLARE
    named CONSTANT text := current_setting('agent_experience_python.role');
    keeps_contract CONSTANT boolean := current_setting('agent_experience_python.keeps_contract');
    has_embeddings CONSTANT boolean := to_regclass('agent_experience.experience_embeddings') IS NOT NULL;
    secured boolean := (SELECT relrowsecurity FROM pg_class
                         WHERE oid = 'agent_experience.experience_records'::regclass);
    grantee_name text;
    grants text;
BEGIN
    IF keeps_contract AND (secured OR @row_level_security@) THEN
        EXECUTE @secure@;
        secured := true;
    END IF;
    FOR grantee_name, grants IN
        SELECT r.rolname, part.statements
          FROM pg_roles r, LATERAL (VALUES
              (1, keeps_contract, @contract@),
              (2, keeps_contract AND has_embeddings, @contract_vectors@),
              (3, keeps_contract AND secured, @contract_search@),
              (4, keeps_contract AND r.rolname = named, @opt_ins@),
              (5, true, @own@),
              (6, has_embeddings, @own_vectors@)
          ) part (turn, applies, statements)
         WHERE part.applies AND (
               r.rolname = named
               -- Reading the journal is not enough: a reporting role may have been given every table.
               OR has_table_privilege(r.oid, 'agent_experience.experience_records', 'INSERT')
                  AND r.oid IN (SELECT held.grantee FROM pg_class journal, aclexplode(journal.relacl) held
                                 WHERE journal.oid = 'agent_experience_python.migrations'::regclass
                                   AND held.grantee <> journal.relowner))
         ORDER BY r.rolname, part.turn
    LOOP
        EXECUTE replace(grants, '@role@', quote_ident(grantee_name));
    END LOOP;
END $step$;
