"""A conversation to the text that is searched with."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from agentexperience.core.block.task_text import ChatMessage, TaskTextPolicy, task_text
from tools.conformance.cases import Case, case_folders, expect, load


def _check(case: Path) -> None:
    given = load(case / "messages.json")
    policy = TaskTextPolicy(
        max_length=given["maxLength"],
        follow_up_threshold=given["followUpThreshold"],
        keep_end=False,
        keep_around_block=False,
    )
    messages = [
        ChatMessage(
            message["role"],
            tuple(part["text"] or "" for part in message["contents"] if part["type"] == "text"),
            message["source"],
            message["historicalReferenceStamp"],
        )
        for message in given["messages"]
    ]
    expect({"taskText": task_text(messages, policy)}, load(case / "expected.json"))


def cases(folder: Path) -> Iterator[Case]:
    for case in case_folders(folder):
        yield Case(case.name, partial(_check, case))
