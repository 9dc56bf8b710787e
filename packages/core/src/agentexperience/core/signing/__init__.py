"""Provenance signatures: the keys, the bytes that are signed, and what a signature confirms."""
