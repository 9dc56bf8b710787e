"""The stored record: its values, its one codec, and the rules that other libraries share."""
