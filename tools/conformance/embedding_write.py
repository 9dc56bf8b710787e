"""Writing a record's vector, conditional on its revision."""

from tools.conformance._vectors import cases

__all__ = ["cases"]
