"""A multi-tenant support service. docs/backend.md says how to run it."""
