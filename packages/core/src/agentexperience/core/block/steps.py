"""Finding a run's steps and fixes. A fix is what changed between a failure and its tool's next success."""

from bisect import bisect
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from agentexperience.core.block.words import Field, Path, Words, fields
from agentexperience.core.capture.catch_all import parts
from agentexperience.core.capture.secret_text import REDACTED
from agentexperience.core.record.note import CANCELLED, Argument, Change, Fix, Mention, Step
from agentexperience.core.record.runs import Call
from agentexperience.core.record.tools import Scalar

_TRACED_VALUES = 8
_SHORTEST_TRACED = 3  # A shorter value turns up in results by chance.


def trace(
    calls: Sequence[Call], words: Words, request: str | None
) -> tuple[tuple[Step, ...], tuple[Fix, ...]]:
    """Describe `calls` using only `words`."""
    tracer = _Tracer(calls, words, request or "")
    return (
        tuple(map(tracer.step, range(len(calls)))),
        tuple(tracer.fix(failures, success) for failures, success in _episodes(calls)),
    )


def _episodes(calls: Sequence[Call]) -> list[tuple[list[int], int | None]]:
    """Pair each tool's failures in a row with its next success, in order of first failure."""
    episodes: dict[tuple[str, int | None], list[int]] = {}
    next_success: dict[str, int] = {}
    for position, call in reversed(list(enumerate(calls))):
        if call.error is None:
            next_success.update(dict.fromkeys(parts(call.tool), position))
        elif call.safe_class != CANCELLED:
            # A line that ran several programs is fixed when the last of them has worked.
            successes = [next_success[part] for part in parts(call.tool) if part in next_success]
            episodes.setdefault((call.tool, max(successes, default=None)), []).insert(0, position)
    return sorted(((failures, success) for (_, success), failures in episodes.items()), key=lambda e: e[0])


def _holds(text: str, token: str) -> bool:
    """Tell whether `token` stands in `text` on its own, and not as part of a longer word or number."""
    at = text.find(token)
    while at >= 0:
        end = at + len(token)
        if not text[at - 1 : at].isalnum() and not text[end : end + 1].isalnum():
            return True
        at = text.find(token, end)
    return False


def _differences(before: dict[Path, Field], after: dict[Path, Field]) -> Iterator[Path]:
    for path, field in after.items():
        if (old := before.get(path)) is not None:
            if not field.same_as(old):
                yield path
        elif field.values or not any(other[:-1] == path for other in after):
            yield path  # A new object that has members is listed through them, and not by its own path.
    for path in before:
        parent = path[:-1]
        if path not in after and (
            not parent or (parent in after and after[parent].kind == before[parent].kind)
        ):
            yield path


class _Fields(dict[int, dict[Path, Field]]):
    """Each call's fields by its position, flattened when they are first needed."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = calls

    def __missing__(self, position: int) -> dict[Path, Field]:
        return self.setdefault(position, fields(self._calls[position].arguments))


class _Tracer:
    def __init__(self, calls: Sequence[Call], words: Words, request: str) -> None:
        self._calls = calls
        self._words = words
        self._request = request
        self._fields = _Fields(calls)
        self._successes: dict[str, list[int]] = {}
        for position, call in enumerate(calls):
            if call.error is None:
                self._successes.setdefault(call.tool, []).append(position)

    def step(self, position: int) -> Step:
        call = self._calls[position]
        return Step(
            self._words.tool(call.tool), self._all_values(position), call.error is not None, call.safe_class
        )

    def fix(self, failures: list[int], success: int | None) -> Fix:
        if success is None:
            return Fix(tuple((self._unfixed(failure),) for failure in failures))
        ends = [*failures, success]
        earlier: list[list[Mention]] = [[] for _ in failures]
        later: list[Mention] = []
        for tool, positions in self._successes.items():
            if tool == self._calls[success].tool:
                continue
            made = positions[: bisect(positions, success)]
            if not made or made[-1] < failures[0]:
                continue
            # Only the tool's calls since the latest failure it followed are part of the fix.
            since = ends[bisect(ends, made[-1]) - 1]
            replaced = {
                index: made[count - 1]
                for index, failure in enumerate(failures)
                if failure <= since and (count := bisect(made, failure))
            }
            olds = list(dict.fromkeys(replaced.values()))
            news = made[bisect(made, since) :]
            paths = self._changed(olds, news)
            for index, old in replaced.items():
                if values := self._values(old, paths, in_fix=True):
                    earlier[index].append(Mention(old, values))
            later.extend(self._mention(new, olds, paths, failures) for new in news)
        paths = self._changed(failures, [success])
        return Fix(
            tuple(
                (*sorted(before, key=_position), Mention(failure, self._values(failure, paths, in_fix=True)))
                for before, failure in zip(earlier, failures, strict=True)
            ),
            (*sorted(later, key=_position), self._mention(success, failures, paths, failures)),
            redacted=any(
                _is_redacted(value) for field in self._fields[success].values() for value in field.values
            ),
        )

    def _unfixed(self, failure: int) -> Mention:
        """With no success to compare with, any argument may have been the cause."""
        return Mention(failure, self._all_values(failure))

    def _all_values(self, position: int) -> tuple[Argument, ...]:
        if not self._words.knows(self._calls[position].tool):
            return ()
        return self._values(position, list(self._fields[position]), in_fix=False)

    def _changed(self, olds: list[int], news: list[int]) -> list[Path]:
        """Return the paths at which a new call differs from an old one; with no old call, all of them."""
        befores = [self._fields[old] for old in olds] or [{}]
        return list(
            dict.fromkeys(
                path for new in news for before in befores for path in _differences(before, self._fields[new])
            )
        )

    def _values(self, position: int, paths: list[Path], *, in_fix: bool) -> tuple[Argument, ...]:
        """Return those of the call's arguments at `paths` whose values may be shown."""
        tool, held = self._calls[position].tool, self._fields[position]
        return tuple(
            Argument(".".join(path), values, field.is_list)
            for path in sorted(paths)
            if (field := held.get(path))
            and self._words.name(tool, path, in_fix=in_fix) == path
            and (values := self._words.values(tool, path, field.values))
        )

    def _mention(self, position: int, olds: list[int], paths: list[Path], failures: list[int]) -> Mention:
        """Say how the call differs from the `olds` that it replaces."""
        tool, held = self._calls[position].tool, self._fields[position]
        arguments: dict[Path, Argument] = {}
        for path in sorted(paths):
            shown = self._words.name(tool, path, in_fix=True)
            field = held.get(path)
            old = next((old for old in reversed(olds) if not _same(self._fields[old].get(path), field)), None)
            before = None if old is None else self._fields[old].get(path)
            change: Change | None = None
            if old is not None:
                change = "removed" if field is None else "added" if before is None else "changed"
            argument = Argument(
                ".".join(shown) or None, change=change if shown == path else change and "changed"
            )
            if shown and field is not None:
                argument = self._with_origin(argument, position, field, old, before, failures)
                if shown == path:
                    argument = replace(
                        argument,
                        values=self._words.values(tool, path, field.values),
                        is_list=field.is_list,
                        became=field.kind if before and before.kind != field.kind else None,
                    )
            if argument.values or argument.change or argument.sources or argument.origin:
                known = arguments.get(shown)
                if known is None or (argument.sources and not known.sources and not known.values):
                    arguments[shown] = argument
        return Mention(position, tuple(sorted(arguments.values(), key=_plainest_first)))

    def _with_origin(
        self,
        argument: Argument,
        position: int,
        field: Field,
        old: int | None,
        before: Field | None,
        failures: list[int],
    ) -> Argument:
        """Add where the values that are new in `field` came from."""
        tokens = _tokens(field, before)
        if not tokens:
            return argument
        if sources := self._sources(tokens, position):
            if old is not None and before and (dropped := _tokens(before, field)):
                tools = {self._calls[source].tool for source in self._sources(dropped, old)}
                if self._calls[sources[0]].tool in tools:
                    argument = replace(argument, change="another")
            return replace(argument, sources=sources)
        errors = (self._calls[failure].error or "" for failure in failures if failure < position)
        if any(all(_holds(error, token) for token in tokens) for error in errors):
            return replace(argument, origin="error")
        if all(_holds(self._request, token) for token in tokens):
            return replace(argument, origin="request")
        return argument

    def _sources(self, tokens: list[str], position: int) -> tuple[int, ...]:
        found: dict[str, int] = {}
        for earlier in reversed(range(position)):
            call = self._calls[earlier]
            if call.error is not None or not call.result or call.tool in found:
                continue
            if all(_holds(call.result, token) for token in tokens):
                given = {str(value) for field in self._fields[earlier].values() for value in field.values}
                if not given.issuperset(tokens):  # A tool that echoes its input is not where it came from.
                    found[call.tool] = earlier
        return tuple(found.values())


def _tokens(field: Field, other: Field | None) -> list[str]:
    """Return the values that `field` has and `other` lacks, as they would stand in a result."""
    known: set[Scalar] = set(other.values) if other else set()
    texts = (
        str(value)
        for value in field.values
        if value not in known and not isinstance(value, bool | None) and not _is_redacted(value)
    )
    return [text for text in dict.fromkeys(texts) if len(text) >= _SHORTEST_TRACED][:_TRACED_VALUES]


def _is_redacted(value: Scalar) -> bool:
    # The contract's sanitizer leaves an empty string where ours leaves a mark.
    return isinstance(value, str) and (not value or REDACTED in value)


def _same(left: Field | None, right: Field | None) -> bool:
    return left is right if left is None or right is None else left.same_as(right)


def _position(mention: Mention) -> int:
    return mention.position


def _plainest_first(argument: Argument) -> tuple[bool, bool, str]:
    # Sorting by name keeps the order in which a model wrote the arguments out of the lesson.
    return argument.name is None, not argument.values, argument.name or ""
