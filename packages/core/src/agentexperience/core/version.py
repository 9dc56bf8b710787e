"""This distribution's version. The bundle has no metadata to read it from."""

VERSION = "0.1.0"
