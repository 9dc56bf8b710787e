"""Choosing the lessons that fit a request."""
