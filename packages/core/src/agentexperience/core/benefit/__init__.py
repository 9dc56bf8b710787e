"""Measuring whether lessons help: who is held out, what the runs show, and what to do about it."""
