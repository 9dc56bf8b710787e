"""Deciding from the host's evidence whether a run succeeded."""
