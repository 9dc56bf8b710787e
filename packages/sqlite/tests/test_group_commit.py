"""Writes that wait for the lock together share a commit, and each keeps its own outcome."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from agentexperience.core import StoreError
from agentexperience.sqlite.database import Database


@pytest.fixture
async def behind_a_lock(tmp_path):
    """Queue writes while another connection holds the lock. Give their outcomes, the rows and the commits."""
    database, statements = Database(str(tmp_path / "a.db"), create=True), []
    await database.write(
        lambda connection: connection.execute("CREATE TABLE t (n INTEGER PRIMARY KEY)").close()
    )
    await database.write(lambda connection: connection.set_trace_callback(statements.append))

    async def run(*works, cancel=()):
        with closing(sqlite3.connect(tmp_path / "a.db", isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            statements.clear()
            tasks = [asyncio.create_task(database.write(work)) for work in works]
            await asyncio.sleep(0)
            for place in cancel:
                tasks[place].cancel()
                await asyncio.wait([tasks[place]])
            other.execute("ROLLBACK")
            outcomes = await asyncio.gather(*tasks, return_exceptions=True)
            rows = [n for (n,) in other.execute("SELECT n FROM t")]
        assert all(each.__cause__ for each in outcomes if isinstance(each, StoreError))
        kinds = [type(each) if isinstance(each, BaseException) else each for each in outcomes]
        return kinds, rows, statements.count("COMMIT")

    yield run
    await database.close()


@pytest.fixture(autouse=True)
def _no_time_limit(monkeypatch):
    monkeypatch.setattr("agentexperience.sqlite.threads._GROUP_SECONDS", 60)


def insert(n, then=lambda connection: None):
    def work(connection):
        connection.execute("INSERT INTO t VALUES (?)", (n,))
        then(connection)
        return n

    return work


async def test_a_write_that_fails_leaves_nothing_and_costs_its_neighbours_nothing(behind_a_lock):
    works = insert(1), insert(2, lambda _: 1 / 0), insert(3, insert(1)), insert(4)

    assert await behind_a_lock(*works) == ([1, ZeroDivisionError, StoreError, 4], [1, 4], 1)


async def test_when_the_first_fails_the_rest_go_on(behind_a_lock):
    works = insert(1, lambda _: 1 / 0), insert(2), insert(3)

    assert await behind_a_lock(*works) == ([ZeroDivisionError, 2, 3], [2, 3], 1)


async def test_no_write_is_acknowledged_from_a_transaction_that_sqlite_undid(behind_a_lock):
    undoes_all = insert(2, lambda connection: connection.execute("INSERT OR ROLLBACK INTO t VALUES (1)"))

    assert await behind_a_lock(insert(1), undoes_all, insert(3)) == ([StoreError, StoreError, 3], [3], 1)


async def test_a_cancelled_write_is_left_out(behind_a_lock):
    outcome = await behind_a_lock(insert(1), insert(2), insert(3), cancel=[1])

    assert outcome == ([1, asyncio.CancelledError, 3], [1, 3], 1)
