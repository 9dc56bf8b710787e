"""Loading the package's SQL."""

import runpy

from agentexperience.postgres import statements


def test_loading_the_statements_logs_nothing(caplog):
    assert runpy.run_path(statements.__file__)["sql"] == statements.sql
    assert caplog.messages == []
