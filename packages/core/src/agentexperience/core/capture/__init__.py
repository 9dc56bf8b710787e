"""Turning what an agent did into a sanitized, bounded run."""
