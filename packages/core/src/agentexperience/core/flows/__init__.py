"""Operations that read from a store, decide, and write."""
