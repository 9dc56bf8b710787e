"""Runs the contract's shared cases through this library: one module per family of cases."""
