"""Reading logged conversations: entries from a stream, and runs from their messages."""
