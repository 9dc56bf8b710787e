"""A lesson's `Steps`, `Failed` and `Fix` lines."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from agentexperience.core.block import neutralize, tried
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.telling import around_change
from agentexperience.core.capture.catch_all import SPLIT_NAME, parts, split
from agentexperience.core.record.note import CANCELLED, Argument, Fix, Mention, Step
from agentexperience.core.record.runs import Call
from agentexperience.core.record.tools import Scalar
from agentexperience.core.text import abridge, collapse

UNNAMED = "(undeclared tool)"

_ARGUMENTS = 12
_VALUES = 4
_STEP_VALUES = 3
_FIX_UNITS = 160
_STEP_UNITS = 64
_PLAIN = re.compile(r"[A-Za-z0-9_.]{1,64}")
_OUR_PUNCTUATION = str.maketrans({"←": "< -", "×": "x", "·": ".", '"': "'", "(": "{", ")": "}", "=": ":"})


@functools.lru_cache(maxsize=4096)
def word(text: str) -> str:
    """Write a name so that it cannot pass for a label, a value or a source."""
    if _PLAIN.fullmatch(text):
        return text
    if match := SPLIT_NAME.fullmatch(text):
        return f"{word(match[1])}:{'+'.join(map(word, match[2].split('+')))}"
    return neutralize.name(text).translate(_OUR_PUNCTUATION)


def quote(text: str, units: int) -> str:
    """Quote a text's start and end: two long commands or paths tend to differ in their last words."""
    return neutralize.quoted(abridge(collapse(text), units), units)


def _value(value: Scalar, units: int) -> str:
    if isinstance(value, str):
        return f'"{value}"' if _PLAIN.fullmatch(value) else quote(value, units)
    return tried.argument({"value": value}, "value") or ""


def _values(argument: Argument, units: int) -> str:
    text = _listed([_value(value, units) for value in argument.values[: _VALUES + 1]], _VALUES)
    return f"[{text}]" if argument.is_list else text


def _listed(items: Sequence[str], limit: int, separator: str = ", ") -> str:
    return separator.join(items if len(items) <= limit else (*items[:limit], "…"))


def _times(text: str, count: int) -> str:
    return text if count == 1 else f"{text} ×{count}"


def _counted(items: Iterable[str]) -> list[str]:
    return [_times(item, count) for item, count in Counter(items).items()]


def _with_arguments(tool: str, arguments: Sequence[str]) -> str:
    return f"{tool}({_listed(arguments, _ARGUMENTS)})" if arguments else tool


def _known_as(tool: str) -> tuple[str, ...]:
    return (tool,) if ":" not in tool else (tool, split(tool)[0], *parts(tool))


def is_ignored(tool: str, policy: BlockPolicy) -> bool:
    ignored = policy.ignore_tools
    return bool(ignored) and (split(tool)[0] in ignored or ignored.issuperset(parts(tool)))


def _long_text(argument: Argument) -> bool:
    return len(argument.values) == 1 and len(str(argument.values[0])) > _FIX_UNITS


def _focused(mention: Mention, other: Mention | None) -> Mention:
    """Cut each long text of a call around the part in which the `other` call's differs."""
    if other is None or not any(map(_long_text, mention.arguments)):
        return mention
    theirs = {each.name: str(each.values[0]) for each in other.arguments if each.values}
    arguments = (
        replace(each, values=(around_change(str(each.values[0]), theirs[each.name], _FIX_UNITS),))
        if _long_text(each) and each.name in theirs
        else each
        for each in mention.arguments
    )
    return replace(mention, arguments=tuple(arguments))


class Lines:
    """Writes steps and fixes as one reader wants them.

    `calls` are the record's own, which only `ignore_tools` and `keep_arguments` look at. `errors` holds the
    words to quote for a failed call, by position.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        fixes: Sequence[Fix],
        policy: BlockPolicy,
        calls: Sequence[Call] = (),
        errors: dict[int, str] | None = None,
    ) -> None:
        self._steps = steps
        self._errors = errors or {}
        self._names: dict[int, str] = {}
        """The name of each call that is shown, by position."""
        self._kept: dict[int, dict[str, str]] = {}
        for position, step in enumerate(steps):
            tool = calls[position].tool if position < len(calls) else step.tool
            known_as = _known_as(tool) if tool else ()
            if step.error_class == CANCELLED or (tool and is_ignored(tool, policy)):
                continue
            kept = [key for name in known_as for key in policy.keep_arguments.get(name, ())]
            if not policy.keep_arguments.keys().isdisjoint(known_as) and position < len(calls):
                self._kept[position] = {
                    word(key): value
                    for key in kept
                    if (value := tried.argument(calls[position].arguments, key)) is not None
                }
            elif step.tool is None:
                tool = None
            self._names[position] = UNNAMED if tool is None else word(tool)
        self.fixes = [fix for fix in fixes if fix.failures[0][-1].position in self._names]

    def steps(self, *, arguments: bool = True, limit: int = 20) -> str:
        return f"Steps: {self.tools(arguments=arguments, limit=limit)}\n"

    def tools(self, *, arguments: bool = True, limit: int = 20) -> str:
        """Name each tool once, with the values it took that no fix shows."""
        counts = Counter(self._names.values())
        taken = self._taken() if arguments else {}
        shown = []
        for tool in self._order():
            pairs = [
                f"{name}={_listed(sorted(values), _STEP_VALUES, ' | ')}"
                for name, values in sorted(taken.get(tool, {}).items())
            ]
            shown.append(_times(_with_arguments(tool, pairs), counts[tool]))
        return _listed(shown, limit) or "(no tool called)"

    def episodes(self) -> list[str]:
        """Return the `Failed` lines and the `Fix` line of each fix, leaving out repeats."""
        return list(dict.fromkeys(map(self._episode, self.fixes)))

    def remedies(self) -> tuple[str, ...]:
        """Return what each `Fix` line says, leaving out repeats."""
        return tuple(dict.fromkeys(self._remedy(fix) for fix in self.fixes if fix.calls))

    def _order(self) -> Iterable[str]:
        """Place a tool where it first worked, so that a reader who follows the steps skips the failure."""
        worked = {tool for position, tool in self._names.items() if not self._steps[position].failed}
        return dict.fromkeys(
            tool
            for position, tool in self._names.items()
            if tool not in worked or not self._steps[position].failed
        )

    def _taken(self) -> dict[str, dict[str, set[str]]]:
        mentions = [mention for fix in self.fixes for mention in fix.calls]
        told = {
            (self._names.get(mention.position), name)
            for mention in mentions
            for name in (
                *(word(argument.name) for argument in mention.arguments if argument.name),
                *self._kept.get(mention.position, ()),
            )
        }
        taken: dict[str, dict[str, set[str]]] = {}
        for position, tool in self._names.items():
            step = self._steps[position]
            if step.failed or not (step.arguments or position in self._kept):
                continue
            pairs = {word(argument.name or ""): _values(argument, _STEP_UNITS) for argument in step.arguments}
            for name, value in (pairs | self._kept.get(position, {})).items():
                if (tool, name) not in told:
                    taken.setdefault(tool, {}).setdefault(name, set()).add(value)
        return taken

    def _contrasted(self, mentions: tuple[Mention, ...], others: Sequence[Mention]) -> tuple[Mention, ...]:
        """Set the last call against the last of `others`, and any earlier one against its own tool's."""
        by_tool = {self._names.get(other.position): other for other in others}
        earlier = (_focused(each, by_tool.get(self._names.get(each.position))) for each in mentions[:-1])
        return (*earlier, _focused(mentions[-1], others[-1]))

    def _episode(self, fix: Fix) -> str:
        failures = (self._contrasted(each, fix.calls) if fix.calls else each for each in fix.failures)
        failed = "".join(f"Failed: {line}\n" for line in _counted(map(self._failure, failures)))
        tool = self._names[fix.failures[0][-1].position]
        if not fix.calls:
            return f"{failed}Not fixed: {tool} did not succeed afterwards\n"
        return f"{failed}Fix: {self._remedy(fix)}\n"

    def _remedy(self, fix: Fix) -> str:
        calls = _counted(self._calls(self._contrasted(fix.calls, fix.failures[-1])))
        retried = ""
        if len(calls) == 1 and not fix.calls[-1].arguments:
            retried = " (retried; a redacted value may differ)" if fix.redacted else " (retried unchanged)"
        return ", ".join(calls) + retried

    def _failure(self, mentions: tuple[Mention, ...]) -> str:
        position = mentions[-1].position
        error_class = self._steps[position].error_class
        outcome = word(error_class) if error_class else ""
        if line := self._errors.get(position):
            outcome = f"{outcome} {line}".lstrip()
        return f"{', '.join(self._calls(mentions))} → {outcome or 'error'}"

    def _calls(self, mentions: tuple[Mention, ...]) -> Iterator[str]:
        for mention in mentions:
            if (tool := self._names.get(mention.position)) is None:
                continue
            kept = dict(self._kept.get(mention.position, ()))
            changes = [
                self._argument(argument, kept, alone=len(mention.arguments) == 1)
                for argument in mention.arguments
            ]
            yield _with_arguments(tool, [*(f"{name}={value}" for name, value in kept.items()), *changes])

    def _argument(self, argument: Argument, kept: dict[str, str], *, alone: bool) -> str:
        """Say the most that is known of an argument. Its value is taken out of `kept` if it is there."""
        if argument.name is None:
            return "arguments changed" if alone else "other arguments changed"
        name = word(argument.name)
        source = next((self._names[at] for at in argument.sources if at in self._names), None)
        origin = source or (argument.origin and f"the {argument.origin}")
        arrow = f" ← {origin}" if origin else ""
        if value := kept.pop(name, None):
            return f"{name}={value}{arrow}"
        if argument.values:
            return f"{name}={_values(argument, _FIX_UNITS)}{arrow}"
        if argument.became:
            return f"{name} changed to {argument.became}{arrow}"
        if arrow:
            return f"another {name}{arrow}" if source and argument.change == "another" else name + arrow
        change = "changed" if argument.change == "another" else argument.change
        return f"{name} {change}" if change else name
