-- One policy for each command that the application role is granted. They act once row-level security is on.
CREATE POLICY rls_records_select ON agent_experience.experience_records FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    OR ARRAY[experience_id::text, tenant_id, application_id, project_id, team_id, agent_id, user_id]
       IN (SELECT agent_experience.rls_granted_keys()));
CREATE POLICY rls_records_insert ON agent_experience.experience_records FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_records_update ON agent_experience.experience_records FOR UPDATE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_lifecycle_events_select ON agent_experience.lifecycle_events FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_lifecycle_events_insert ON agent_experience.lifecycle_events FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_confidence_evidence_select ON agent_experience.confidence_evidence FOR SELECT USING (
    EXISTS (SELECT FROM agent_experience.experience_records p
             WHERE p.experience_id = confidence_evidence.experience_id
               AND agent_experience.rls_scope_admits(
                   p.tenant_id, p.application_id, p.project_id, p.team_id, p.agent_id, p.user_id)));
CREATE POLICY rls_confidence_evidence_insert ON agent_experience.confidence_evidence FOR INSERT WITH CHECK (
    EXISTS (SELECT FROM agent_experience.experience_records p
             WHERE p.experience_id = confidence_evidence.experience_id
               AND agent_experience.rls_scope_admits(
                   p.tenant_id, p.application_id, p.project_id, p.team_id, p.agent_id, p.user_id)));

CREATE POLICY rls_reuse_feedback_select ON agent_experience.reuse_feedback FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_reuse_feedback_insert ON agent_experience.reuse_feedback FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_reuse_feedback_exposures_select ON agent_experience.reuse_feedback_exposures
    FOR SELECT USING (
    EXISTS (SELECT FROM agent_experience.reuse_feedback p
             WHERE p.feedback_id = reuse_feedback_exposures.feedback_id
               AND agent_experience.rls_scope_admits(
                   p.tenant_id, p.application_id, p.project_id, p.team_id, p.agent_id, p.user_id)));
CREATE POLICY rls_reuse_feedback_exposures_insert ON agent_experience.reuse_feedback_exposures
    FOR INSERT WITH CHECK (
    EXISTS (SELECT FROM agent_experience.reuse_feedback p
             WHERE p.feedback_id = reuse_feedback_exposures.feedback_id
               AND agent_experience.rls_scope_admits(
                   p.tenant_id, p.application_id, p.project_id, p.team_id, p.agent_id, p.user_id)));

CREATE POLICY rls_grants_select ON agent_experience.experience_grants FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    OR revoked_at IS NULL AND expires_at > clock_timestamp() AND
    agent_experience.rls_scope_admits(recipient_tenant_id, recipient_application_id, recipient_project_id,
                                      recipient_team_id, recipient_agent_id, recipient_user_id));
CREATE POLICY rls_grants_insert ON agent_experience.experience_grants FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_grants_update ON agent_experience.experience_grants FOR UPDATE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_grant_events_select ON agent_experience.experience_grant_events FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_grant_events_insert ON agent_experience.experience_grant_events FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_grant_access_select ON agent_experience.experience_grant_access FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id) OR
    agent_experience.rls_scope_admits(recipient_tenant_id, recipient_application_id, recipient_project_id,
                                      recipient_team_id, recipient_agent_id, recipient_user_id));
CREATE POLICY rls_grant_access_insert ON agent_experience.experience_grant_access FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(recipient_tenant_id, recipient_application_id, recipient_project_id,
                                      recipient_team_id, recipient_agent_id, recipient_user_id)
    AND agent_experience.rls_access_grant_live(
        grant_id, experience_id,
        ARRAY[tenant_id, application_id, project_id, team_id, agent_id, user_id],
        ARRAY[recipient_tenant_id, recipient_application_id, recipient_project_id,
              recipient_team_id, recipient_agent_id, recipient_user_id]));

CREATE POLICY rls_injections_select ON agent_experience.experience_injections FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_injections_insert ON agent_experience.experience_injections FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    AND agent_experience.rls_record_live(
        experience_id, tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_injections_update ON agent_experience.experience_injections FOR UPDATE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
) WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    AND agent_experience.rls_record_live(
        experience_id, tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_holdout_assignments_select ON agent_experience.experience_holdout_assignments
    FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_holdout_assignments_insert ON agent_experience.experience_holdout_assignments
    FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    AND agent_experience.rls_record_live(
        experience_id, tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_provider_holdout_assignments_select ON agent_experience.experience_provider_holdout_assignments
    FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_provider_holdout_assignments_insert ON agent_experience.experience_provider_holdout_assignments
    FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_failure_signatures_select ON agent_experience.experience_failure_signatures
    FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    OR ARRAY[experience_id::text, tenant_id, application_id, project_id, team_id, agent_id, user_id]
       IN (SELECT agent_experience.rls_granted_keys()));
CREATE POLICY rls_failure_signatures_insert ON agent_experience.experience_failure_signatures
    FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id)
    AND agent_experience.rls_record_live(
        experience_id, tenant_id, application_id, project_id, team_id, agent_id, user_id));

CREATE POLICY rls_runs_select ON agent_experience.experience_runs FOR SELECT USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_runs_insert ON agent_experience.experience_runs FOR INSERT WITH CHECK (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_runs_update ON agent_experience.experience_runs FOR UPDATE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
CREATE POLICY rls_runs_delete ON agent_experience.experience_runs FOR DELETE USING (
    agent_experience.rls_scope_admits(tenant_id, application_id, project_id, team_id, agent_id, user_id));
