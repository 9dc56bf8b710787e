GRANT SELECT, INSERT, DELETE, UPDATE (model_id, dimension, content_hash, source_revision, embedding, updated_at)
    ON agent_experience.experience_embeddings TO @role@;
