"""What the file itself refuses, whichever connection asks."""

import sqlite3
from contextlib import closing

import pytest

from agentexperience.core import Identity, Memory

LOGS = ["lifecycle_events", "confidence_evidence", "reuse_feedback_exposures", "reuse_feedback"]
TOMBSTONE = """
UPDATE records SET status = 'Deleted', task_id = '(deleted)', revision = revision + 1,
       reuse_confidence = 0, supporting_validations = 0, contradictions = 0
 WHERE record = 1
"""
REVOCATION = """
INSERT INTO lifecycle_events
       (event_id, record, current_status, reason, producer, occurred_at, recorded_at, applied_revision)
VALUES ('next', 1, 'Revoked', 'wrong', 'test', 0, 0, 3)
"""


@pytest.fixture
async def file(tmp_path):
    """Record 1 is at revision 2, by a rating of the run that wrote record 2."""
    async with Memory(tmp_path / "lessons.db") as memory:
        mine = memory.acting_as(Identity.for_development("test"))
        for tool in ("refund", "unlock"):
            async with mine.run("triage", task="the refund is stuck") as run:
                run.record_call(tool, {}, result="ok")
                run.verdict(True)
        assert (await mine.feedback.rate(run.id, helpful=True)).counted == 1
    with closing(sqlite3.connect(tmp_path / "lessons.db", isolation_level=None)) as connection:
        yield connection


def refusal(file, statement):
    with pytest.raises(sqlite3.IntegrityError) as raised:
        file.execute(statement)
    return str(raised.value)


@pytest.mark.parametrize("log", LOGS)
def test_a_log_row_is_neither_changed_nor_deleted(file, log):
    column = file.execute(f"SELECT * FROM {log}").description[0][0]

    for statement in (f"UPDATE {log} SET {column} = {column}", f"DELETE FROM {log}"):
        assert refusal(file, statement) == f"{log} is append-only"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("experience_id = 'other'", "keeps its ID"),
        ("record = 9", "keeps its ID"),
        ("scope = 9", "its scope"),
        ("revision = 1", "never falls"),
        ("status = 'Reinforced'", "next revision"),
        ("reuse_confidence = 1", "next revision"),
        ("supporting_validations = 9", "next revision"),
        ("contradictions = 9", "next revision"),
        ("revision = 4", "next revision"),
        ("revision = 3", "event first"),
        ("revision = 3, status = 'Revoked'", "event first"),
        ("revision = 3, status = 'Deleted'", "event first"),
    ],
)
def test_a_record_does_not_move_without_an_event(file, change, message):
    assert message in refusal(file, f"UPDATE records SET {change} WHERE record = 1")


@pytest.mark.parametrize(
    "other", ["status = 'Stale'", "reuse_confidence = 1", "supporting_validations = 9", "contradictions = 9"]
)
def test_a_record_moves_only_to_its_events_values(file, other):
    move = "UPDATE records SET revision = 3, status = 'Revoked'{} WHERE record = 1"
    file.execute(REVOCATION)

    assert "event first" in refusal(file, move.format(f", {other}"))
    assert file.execute(move.format("")).rowcount == 1


def test_a_tombstone_frees_its_own_log_rows_and_is_final(file):
    file.execute(TOMBSTONE)

    assert "append-only" in refusal(file, "DELETE FROM lifecycle_events WHERE record = 2")
    assert file.execute("DELETE FROM lifecycle_events WHERE record = 1").rowcount == 2
    assert [file.execute(f"DELETE FROM {log}").rowcount for log in LOGS[1:]] == [1, 1, 1]
    assert "never changes" in refusal(file, "UPDATE records SET updated_at = 0 WHERE record = 1")
    for record in (1, 2):
        assert "never deleted" in refusal(file, f"DELETE FROM records WHERE record = {record}")
