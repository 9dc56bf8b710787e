"""Settings and fixtures shared by every test directory."""

import gc
import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tools import testdb

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

NO_FIXTURES = "set AGENTEXPERIENCE_FIXTURES to the folder that holds conformance/ and data/"


def pytest_configure(config):
    config.addinivalue_line("markers", "store: runs on each store in AGENTEXPERIENCE_TEST_STORES")
    config.addinivalue_line("markers", "postgres: uses the PostgreSQL server directly")
    config.addinivalue_line("markers", "pgvector: needs a server with pgvector")


def pytest_collection_finish():
    """A full collection over every imported module can pause a test for longer than a recall's timeout."""
    gc.freeze()


def pytest_itemcollected(item):
    for fixture, marker in {"url": "store", "postgres": "postgres"}.items():
        if fixture in item.fixturenames:
            item.add_marker(marker)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Under AGENTEXPERIENCE_REQUIRE_POSTGRES=1 a skip fails, unless it is for files outside the project."""
    report = yield
    required = os.environ.get("AGENTEXPERIENCE_REQUIRE_POSTGRES") == "1"
    if required and report.skipped and NO_FIXTURES not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"no test may skip in this run: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def fixtures():
    """The folder that holds the contract's `conformance/` cases and the public `data/` sets."""
    folder = os.environ.get("AGENTEXPERIENCE_FIXTURES")
    if not folder:
        pytest.skip(NO_FIXTURES)
    return Path(folder).resolve()


@contextmanager
def skipping_if_unavailable():
    try:
        yield
    except testdb.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def postgres():
    """This test process's PostgreSQL server."""
    with skipping_if_unavailable(), testdb.server() as server:
        yield server


@pytest.fixture(scope="session")
def pooler(postgres):
    """PgBouncer in transaction mode: `pooler.through(database)` has its URLs."""
    with skipping_if_unavailable(), testdb.pgbouncer(postgres) as pooler:
        yield pooler


@pytest.fixture
def empty_database(postgres):
    with postgres.empty_database() as database:
        yield database


@pytest.fixture
def database(postgres):
    """A migrated database, with a restricted role and row-level security on."""
    with postgres.database() as database:
        yield database
