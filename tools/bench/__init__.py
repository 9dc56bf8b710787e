"""Benchmarks: `hatch run bench [SUITE ...]`."""
