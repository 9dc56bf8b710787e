"""Scripted stand-ins, for testing a program that uses memory."""

from agentexperience.core.testing.clock import ScriptedClock

__all__ = ["ScriptedClock"]
