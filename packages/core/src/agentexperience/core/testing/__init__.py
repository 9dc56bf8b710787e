"""Scripted stand-ins, for testing a program that uses memory."""

from agentexperience.core.testing.clock import ScriptedClock
from agentexperience.core.testing.embedder import ScriptedEmbedder

__all__ = ["ScriptedClock", "ScriptedEmbedder"]
