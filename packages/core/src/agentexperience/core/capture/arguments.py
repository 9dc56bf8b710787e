"""Fitting a call's arguments, already plain data, inside the contract's limits."""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any

from agentexperience.core.capture.secret_names import CONTRACT_NAMES, LABEL_MEMBERS, VALUE_MEMBERS, is_secret
from agentexperience.core.capture.secret_text import COMMANDS
from agentexperience.core.capture.values import LEFT_OUT
from agentexperience.core.text import length

_MOST_MEMBERS = 50
_DEEPEST = 4
_LONGEST_NAME = 100
_UNITS_PER_CALL = 64_000
_PATH_MARKS = str.maketrans(".[]", "___")


def survey(value: Any, texts: list[str], secrets: list[object]) -> None:
    """Gather every text, and every value under a secret name, even from the parts that will be left out."""
    if type(value) is str:
        texts.append(value)
    elif type(value) is dict:
        if len(value) > 1:
            secrets += _labelled(value)
        for name, item in value.items():
            texts.append(name)
            if is_secret(name):
                secrets.append(item)
            else:
                survey(item, texts, secrets)
    elif type(value) is list:
        before = None
        for item in value:
            if _is_secret_option(before, item):
                secrets.append(item)
            elif type(item) is list and len(item) == 2 and type(item[0]) is str and is_secret(item[0]):
                secrets.append(item[1])  # Headers, as a list of pairs.
            survey(item, texts, secrets)
            before = item
        if value and value[0] in COMMANDS:
            texts.append(" ".join(map(str, value)))


def _labelled(members: dict[str, Any]) -> list[object]:
    held = [item for name, item in members.items() if name.lower() in VALUE_MEMBERS]
    labels = (item for name, item in members.items() if name.lower() in LABEL_MEMBERS)
    named = held and any(type(label) is str and " " not in label and is_secret(label) for label in labels)
    return held if named else []


def _is_secret_option(option: object, value: object) -> bool:
    """Recognize `["--password", "x"]` in a command line."""
    return type(option) is str and option[:2] == "--" and is_secret(option) and str(value)[:2] != "--"


def blank_secrets(value: Any, redact: Callable[[str], str], *, fitted_next: bool = False) -> Any:
    """Empty each secret member, as the contract does, and redact every other name and value.

    With `fitted_next`, what lies far past the members and items that a `Fitter` keeps is dropped unread.
    """
    most = 4 * _MOST_MEMBERS if fitted_next else None
    if type(value) is dict:
        return {
            redact(name): ""
            if _holds_secret(name, item)
            else blank_secrets(item, redact, fitted_next=fitted_next)
            for name, item in islice(value.items(), most)
        }
    if type(value) is list:
        return [
            "" if _is_secret_option(before, item) else blank_secrets(item, redact, fitted_next=fitted_next)
            for before, item in zip([None, *value], value[:most], strict=False)
        ]
    if type(value) is int:
        return value if redact(str(value)) == str(value) else ""
    return redact(value) if type(value) is str else value


def _holds_secret(name: str, value: object) -> bool:
    # A switch such as use_token=True may be the very fix, and gives nothing away.
    return is_secret(name) and not (value is None or type(value) is bool)


class Fitter:
    """Fits one call's arguments, and reports each change."""

    __slots__ = ("_budget", "_fit_text", "_report")

    def __init__(self, fit_text: Callable[[str], str], report: Callable[[str], None]) -> None:
        self._fit_text = fit_text
        self._report = report
        self._budget = _UNITS_PER_CALL

    def members(self, value: dict[str, Any], depth: int = 1) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for given, item in value.items():
            if len(members) == _MOST_MEMBERS:
                self._report("arguments past the 50th were left out")
                break
            name = given
            if not (len(name) <= _LONGEST_NAME // 2 and name.isidentifier()):
                name = self._fit_text(given).translate(_PATH_MARKS)
                if length(name) > _LONGEST_NAME or (name != given and (name in value or name in members)):
                    self._report("an argument whose name cannot be stored was left out")
                    continue
                if name != given:
                    self._report("an argument was renamed")
            self._budget -= len(name)
            members[name] = "" if name.lower() in CONTRACT_NAMES else self._value(item, depth)
        return members

    def _value(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self._budget -= 4
        if kind is str:
            if self._budget < 0 and len(value) > _LONGEST_NAME:
                return self._leave_out("part of a call's very large arguments")
            text = self._fit_text(value)
            self._budget -= len(text)
            return text
        if kind is dict or kind is list:
            if depth == _DEEPEST:
                return self._leave_out("a deeply nested value")
            if self._budget < 0:
                return self._leave_out("part of a call's very large arguments")
            if kind is dict:
                return self.members(value, depth + 1)
            if len(value) > _MOST_MEMBERS:
                self._report("items past the 50th were left out")
            return [self._value(item, depth + 1) for item in value[:_MOST_MEMBERS]]
        if (kind is int and not -(2**63) <= value < 2**63) or (kind is float and not math.isfinite(value)):
            self._report("a number that cannot be stored was kept as text")
            return str(value)
        return value + 0.0 if kind is float else value  # A negative zero reads back as zero.

    def _leave_out(self, what: str) -> str:
        self._report(f"{what} was left out")
        return LEFT_OUT
