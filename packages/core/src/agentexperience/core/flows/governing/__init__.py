"""Reviewing, changing, sharing and erasing stored records."""
