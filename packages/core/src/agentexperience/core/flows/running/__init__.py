"""A run from start to end: what it is given, what it did, and its verdict."""
