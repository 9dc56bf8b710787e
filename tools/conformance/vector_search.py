"""The contract's vector search."""

from tools.conformance._vectors import cases

__all__ = ["cases"]
