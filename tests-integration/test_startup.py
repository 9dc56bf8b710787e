"""What is loaded late is all there, and what an agent does not use is not loaded."""

import ast
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import aiosql
import pytest

from agentexperience import core
from agentexperience.sqlite.statements import sql


def loaded_by(code):
    done = subprocess.run(
        [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"], capture_output=True, check=True
    )
    return set(done.stdout.decode().split())


def test_a_program_gets_the_names_that_a_type_checker_sees():
    typed = {
        alias.name: getattr(import_module(node.module), alias.name)
        for node in ast.walk(ast.parse(Path(core.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("agentexperience")
        for alias in node.names
    }

    assert {name: getattr(core, name) for name in core.__all__} == typed
    assert set(core._HOMES) == set(core.__all__) <= set(dir(core))
    with pytest.raises(ImportError, match="Memroy"):
        from agentexperience.core import Memroy  # noqa: F401


def test_a_memory_loads_no_importer_trial_or_export():
    loaded = loaded_by("from agentexperience.core import Memory; Memory(':memory:')")

    assert core.Memory.__module__ in loaded
    assert loaded.isdisjoint(
        each.__module__ for each in (core.import_runs, core.run_trial, core.copy_records)
    )
    assert loaded.isdisjoint({"anyio", "asyncpg", "numpy"})


def test_each_sqlite_statement_is_what_aiosql_reads_from_the_whole_folder():
    whole = aiosql.from_path(Path(__file__).parents[1] / "sql/sqlite/statements", "sqlite3")
    names = [name for name in whole.available_queries if not name.endswith("_cursor")]

    assert sorted(sql.available_queries) == sorted(names)
    assert {name: getattr(sql, name).sql for name in names} == {
        name: getattr(whole, name).sql for name in names
    }
