"""Settings and fixtures shared by every test directory."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def fixtures():
    """The folder that holds the contract's `conformance/` cases and the public `data/` sets."""
    folder = os.environ.get("AGENTEXPERIENCE_FIXTURES")
    if not folder:
        pytest.skip("set AGENTEXPERIENCE_FIXTURES to the folder that holds conformance/ and data/")
    return Path(folder).resolve()
