"""Reading agent runs from saved chat transcripts."""
