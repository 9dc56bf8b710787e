"""Evidence-backed experience memory for AI agents."""
