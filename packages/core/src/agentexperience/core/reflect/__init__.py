"""Writing the lesson of a verified run."""
