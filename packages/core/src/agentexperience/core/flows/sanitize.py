"""Passing captured text through the host's own sanitizer."""

import inspect
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from agentexperience.core.callbacks import call
from agentexperience.core.errors import UsageError
from agentexperience.core.ports import Sanitizer
from agentexperience.core.record.runs import Call, Evaluation, FinishedRun
from agentexperience.core.record.values import Evidence, Outcome
from agentexperience.core.text import storable

_CAPTURED_FIELDS: dict[type, tuple[str, ...]] = {
    FinishedRun: ("task", "calls", "result", "error"),
    Call: ("arguments", "result", "error"),
    Evaluation: ("outcome",),
    Outcome: ("evidence",),
    Evidence: ("detail",),
}


async def sanitized[T](value: T, sanitizer: Sanitizer) -> T:
    """Rewrite each captured text in `value`. Any fault is raised."""
    texts: dict[str, str] = {}
    rewritten(value, lambda text: texts.setdefault(text, text))
    answers = await call(lambda: [sanitizer(text) for text in texts])
    for text, answer in zip(texts, answers, strict=True):
        clean = await answer if inspect.isawaitable(answer) else answer
        if not isinstance(clean, str):
            raise UsageError("the sanitizer must return text")
        texts[text] = storable(clean)
    result: T = rewritten(value, texts.__getitem__)
    return result


def rewritten(value: Any, change: Callable[[str], str | None]) -> Any:
    """Pass each captured text in `value` through `change`."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {name: rewritten(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(rewritten(item, change) for item in value)
    if fields := _CAPTURED_FIELDS.get(type(value)):
        return replace(value, **{name: rewritten(getattr(value, name), change) for name in fields})
    return value
