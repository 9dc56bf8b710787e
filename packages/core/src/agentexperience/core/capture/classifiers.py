"""Classifiers: how a host says that a result which was returned is a failure, and of what class."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from agentexperience.core.capture.failures import (
    EXIT_MEMBERS,
    NUMBER,
    SEPARATOR,
    as_number,
    exit_class,
    output_of,
)
from agentexperience.core.capture.values import text_of
from agentexperience.core.errors import UsageError
from agentexperience.core.text import is_blank, is_storable

type Classifier = Callable[[str, object], str | None]
"""Takes a tool's name and its raw result, and gives an error class or None. It runs inline: keep it cheap."""

_STATUS_MEMBERS = frozenset({"status", "statuscode", "status_code"})
_EXIT = (
    rf"(?i)\b(?:exit(?:ed)?(?:\s+with)?(?:\s+(?:code|status))?|return_?code){SEPARATOR}{NUMBER}"
    rf'|"(?:exit|return)_?code"\s*+:\s*+"?{NUMBER}'
)
_OPENING_STATUS = rf"(?i)\s*+(?:http(?:/[0-9](?:\.[0-9])?)?\s+|status(?:\s+code)?{SEPARATOR})([0-9]+)\b"
_STATUS = rf'(?i)"status(?:_?code)?"\s*+:\s*+"?{NUMBER}'


def exit_code(*tools: str) -> Classifier:
    """Fail a call whose result holds an exit code other than zero. With no names, for every tool."""
    _check_names(tools)

    def classify(tool: str, result: object) -> str | None:
        if tools and tool not in tools:
            return None
        code = _code(text_of(result), EXIT_MEMBERS, _EXIT)
        return exit_class(code) if code else None

    return classify


def http_status(*tools: str) -> Classifier:
    """Fail a call whose result holds a status from 400 to 599. With no names, for every tool."""
    _check_names(tools)

    def classify(tool: str, result: object) -> str | None:
        if tools and tool not in tools:
            return None
        text = text_of(result)
        opening = re.match(_OPENING_STATUS, text)
        code = opening[1] if opening else _code(text, _STATUS_MEMBERS, _STATUS)
        status = re.fullmatch("0*([45][0-9][0-9])", code or "")
        return f"HTTP {status[1]}" if status else None

    return classify


class ErrorLabels:
    """A classifier whose classes are the host's own words, so `safe` lessons may show them."""

    def __init__(self, labels: list[tuple[re.Pattern[str], str]], tools: tuple[str, ...]) -> None:
        self._labels = labels
        self._tools = tools

    def __call__(self, tool: str, result: object) -> str | None:
        if self._tools and tool not in self._tools:
            return None
        text = text_of(result)
        return next((label for pattern, label in self._labels if pattern.search(text)), None)

    def line(self, label: str, text: str) -> str | None:
        """Return the line, of an output that has several, which earned the label."""
        lines = output_of(text).strip().splitlines()
        patterns = [pattern for pattern, each in self._labels if each == label and len(lines) > 1]
        return next((line for pattern in patterns for line in lines if pattern.search(line)), None)


def error_labels(labels: Mapping[Any, str], *tools: str) -> Classifier:
    """Fail and label a call whose result or error matches a regular expression. The first match wins."""
    _check_names(tools)
    compiled = []
    for position, (pattern, label) in enumerate(labels.items(), 1):
        if not isinstance(label, str) or is_blank(label) or len(label) > 100 or not is_storable(label):
            raise UsageError(f"label {position} must be a short name, such as PaymentMethodError")
        try:
            compiled.append((re.compile(pattern), label.strip()))
        except (re.error, TypeError) as error:
            raise UsageError(f"the pattern for {label} is not a regular expression: {error}") from error
    return ErrorLabels(compiled, tools)


def _check_names(tools: tuple[object, ...]) -> None:
    if not all(isinstance(tool, str) for tool in tools):
        raise UsageError('name each tool by a string of its own, as in exit_code("build", "run_tests")')


def _code(text: str, names: frozenset[str], pattern: str) -> str | None:
    """Find the first listed member of a JSON object, or else the last match in other text."""
    try:
        # Pairs keep repeated names, and numbers keep their spelling.
        parsed = json.loads(text, object_pairs_hook=tuple, parse_int=str, parse_float=str)
    except ValueError, RecursionError:
        codes = [match[match.lastindex or 0] for match in re.finditer(pattern, text)]
        return codes[-1] if codes else None
    members = parsed if isinstance(parsed, tuple) else ()
    return next(filter(None, (as_number(value) for name, value in members if name.lower() in names)), None)
