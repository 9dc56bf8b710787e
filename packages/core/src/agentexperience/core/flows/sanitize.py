"""Passing captured text through the host's own sanitizer."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from agentexperience.core.callbacks import call
from agentexperience.core.errors import UsageError
from agentexperience.core.ports import Sanitizer
from agentexperience.core.record.runs import Call, FinishedRun
from agentexperience.core.text import storable

T = TypeVar("T")

_CAPTURED_FIELDS: dict[type, tuple[str, ...]] = {
    FinishedRun: ("task", "calls", "result", "error"),
    Call: ("arguments", "result", "error"),
}


async def sanitized(value: T, sanitizer: Sanitizer) -> T:
    """Rewrite each request, argument value, result and error in `value`. Any fault is raised."""
    texts: dict[str, str] = {}
    _rewrite(value, lambda text: texts.setdefault(text, text))
    answers = await call(lambda: [sanitizer(text) for text in texts])
    for text, answer in zip(texts, answers, strict=True):
        clean = await answer if inspect.isawaitable(answer) else answer
        if not isinstance(clean, str):
            raise UsageError("the sanitizer must return text")
        texts[text] = storable(clean)
    rewritten: T = _rewrite(value, texts.__getitem__)
    return rewritten


def _rewrite(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {name: _rewrite(item, change) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_rewrite(item, change) for item in value)
    if fields := _CAPTURED_FIELDS.get(type(value)):
        return replace(value, **{name: _rewrite(getattr(value, name), change) for name in fields})
    return value
