"""Splitting a tool that does everything, such as `bash`, into names that the host declares."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from agentexperience.core.capture.failures import shows_pass
from agentexperience.core.capture.shell import programs
from agentexperience.core.errors import UsageError
from agentexperience.core.record.runs import Call

_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,31}"
_TOOL = r"[A-Za-z_][A-Za-z0-9_.-]{0,63}"
_MOST_NAMES = 100
SPLIT_NAME = re.compile(rf"({_TOOL}):({_NAME}(?:\+{_NAME})*+)")


class CatchAll:
    """Record calls to `tool` as `tool:name`, where the name is one of `names`.

    The name is that of the program which the call's `argument` runs, or what `name(command)` answers.
    `failed(name, result)` answers True or an error class, False for a success, or None to leave it open.
    Both are sync and run inline.
    """

    __slots__ = ("argument", "failed", "name", "names", "tool")

    def __init__(
        self,
        tool: str,
        *,
        names: Iterable[str] = (),
        argument: str = "command",
        name: Callable[[Any], str | None] | None = None,
        failed: Callable[[str | None, Any], bool | str | None] | None = None,
    ) -> None:
        if not isinstance(tool, str) or not re.fullmatch(_TOOL, tool):
            raise UsageError('a catch-all tool needs a plain name, as in CatchAll("bash", names=["pytest"])')
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise UsageError('names must be a list, as in names=["pytest", "pip"]')
        self.names = tuple(names)
        if len(self.names) > _MOST_NAMES:
            raise UsageError(f"a catch-all tool has at most {_MOST_NAMES} names")
        for each in self.names:
            if not isinstance(each, str) or not re.fullmatch(_NAME, each):
                raise UsageError(f"{each!r} cannot name a call: use up to 32 letters, digits, _ . and -")
        if not isinstance(argument, str) or not argument:
            raise UsageError('argument must name the argument that holds the command, such as "command"')
        for what, given in (("name", name), ("failed", failed)):
            if given is not None and (not callable(given) or inspect.iscoroutinefunction(given)):
                raise UsageError(f"a catch-all tool's {what} must be a sync function")
        self.tool, self.argument, self.name, self.failed = tool, argument, name, failed

    def named(self, arguments: Mapping[str, Any], report: Callable[[str], None]) -> str:
        """Return the tool's name for one call."""
        command = arguments.get(self.argument)
        if command is None:
            report(f"a call to {self.tool} had no argument {self.argument}, and was not named")
            return self.tool
        if self.name is not None:
            try:
                answer = self.name(list(command) if isinstance(command, list) else command)
                return self._joined(each for each in self.names if each == answer)
            except Exception as fault:
                report(f"the name function of {self.tool} failed with {type(fault).__name__}")
        declared = {each.lower(): each for each in self.names}
        found = (
            next((declared[name.lower()] for name in program.names if name.lower() in declared), None)
            for program in programs(command)
        )
        return self._joined(filter(None, found))

    def owns(self, tool: str) -> bool:
        """Tell whether a recorded name is this tool's, and made of the host's words alone."""
        base, names = split(tool)
        return base == self.tool and all(name in self.names for name in names)

    def judge(self, tool: str, result: object, report: Callable[[str], None]) -> bool | str | None:
        """Ask the host whether a call that returned has failed."""
        if self.failed is None:
            return None
        names = split(tool)[1]
        try:
            answers = [self.failed(name, result) for name in names or (None,)]
            if not all(isinstance(answer, bool | str | None) for answer in answers):
                raise TypeError
        except Exception as fault:
            report(f"the failed function of {self.tool} failed with {type(fault).__name__}")
            return None
        # What is harmless for one program of a line may be another's failure.
        return next(filter(None, answers), False if all(each is False for each in answers) else None)

    def _joined(self, names: Iterable[str]) -> str:
        joined = "+".join(dict.fromkeys(names))
        return f"{self.tool}:{joined}" if joined else self.tool


def checked(given: Iterable[CatchAll]) -> tuple[CatchAll, ...]:
    tools = tuple(given) if isinstance(given, Iterable) else None
    if tools is None or not all(isinstance(each, CatchAll) for each in tools):
        raise UsageError('catch_all must be a list, as in [CatchAll("bash", names=["pytest"])]')
    if len({each.tool for each in tools}) < len(tools):
        raise UsageError("catch_all names one tool twice")
    return tools


def split(tool: str) -> tuple[str, tuple[str, ...]]:
    """Take `bash:pip+pytest` apart. Any other tool is itself, with no names."""
    match = SPLIT_NAME.fullmatch(tool) if ":" in tool else None
    return (match[1], tuple(match[2].split("+"))) if match else (tool, ())


def parts(tool: str) -> tuple[str, ...]:
    """Return `bash:pip` and `bash:pytest` for `bash:pip+pytest`."""
    base, names = split(tool)
    return tuple(f"{base}:{name}" for name in names) or (tool,)


def aliases(tool: str) -> tuple[str, ...]:
    """Return every name by which a host's setting may mean this call, the tool's own first."""
    base, names = split(tool)
    return tuple(dict.fromkeys((base, *parts(tool), *names, tool)))


def hides_outcome(command: object) -> bool:
    """Tell whether the line could exit with 0 though one of its programs failed."""
    return not all(program.proven for program in programs(command))


def succeeded(call: Call, wanted: str) -> bool | None:
    """Tell whether the program that `wanted` names succeeded in a call, or None if the call cannot say."""
    base, names = split(call.tool)
    if wanted == base:
        return call.error is None
    asked = {name.lower() for name in split(wanted)[1] or (wanted,)}
    runs = [
        program
        for command in call.arguments.values()
        for program in programs(command)
        if asked.intersection(map(str.lower, program.names))
    ]
    if call.error is None:
        # A long command may have lost the program with its middle.
        proven = all(program.proven for program in runs) if runs else len(names) == 1
        return True if proven or shows_pass(call.result or "") else None
    blamed_on_another = runs and not runs[-1].last and shows_pass(call.result or "")
    return None if blamed_on_another else False
