"""Splitting a stream of JSON into entries, one at a time, so that a bad one costs only itself."""

import io
import json
import re
from collections.abc import Generator, Iterator
from typing import IO, Any

import msgspec

from agentexperience.core.errors import FormatError

_CHUNK = 1 << 18
_DECODER = json.JSONDecoder()  # Unlike msgspec, it reads the NaN and lone surrogates that real logs hold.
_SPACE = " \t\n\ufeff"  # Joining files leaves byte-order marks between their entries.
_NOT_SPACE = re.compile(f"[^{_SPACE}]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|(?P<cut>\\?\Z))|[\[\]{},]', re.DOTALL)
_REST = "; nothing after it was read"


class ReadLimits(msgspec.Struct, frozen=True, kw_only=True):
    """The most that one entry may hold. A stream may hold any number of entries."""

    characters: int = 32_000_000
    depth: int = 200


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    """One JSON value of a stream, or why it could not be read."""

    number: int
    line: int
    """Where it starts. Like `number`, it counts from 1."""
    value: Any = None
    size: int = 0
    fault: str | None = None


class _Cursor:
    """A window on a text stream. Positions in `text` hold until the next `begin`."""

    def __init__(self, source: IO[str], limits: ReadLimits) -> None:
        self._source = source
        self._counted = 0
        self.limits = limits
        self.text = ""
        self.at = 0
        self.line = 1

    def begin(self) -> str:
        """Forget what is behind, and return the next character that is not space, or "" at the end."""
        while True:
            found = _NOT_SPACE.search(self.text, self.at)
            self.at = found.start() if found else len(self.text)
            self.line += self.text.count("\n", self._counted, self.at)
            if self.at >= max(_CHUNK, len(self.text) // 2):
                self.text, self.at = self.text[self.at :], 0
            self._counted = self.at
            if found or not self._grow(self.at):
                return self.text[self.at : self.at + 1]

    def _grow(self, start: int) -> bool:
        """Read on, unless the stream is over or the entry at `start` is already past the limit."""
        held = len(self.text) - start
        if held > self.limits.characters:
            return False
        more = self._source.read(max(_CHUNK, min(held, self.limits.characters - held)))
        self.text += more
        return bool(more)

    def next_visible(self, start: int) -> int:
        while not (found := _NOT_SPACE.search(self.text, start)) and self._grow(start):
            pass
        return found.start() if found else len(self.text)

    def line_end(self, start: int) -> int:
        while (end := self.text.find("\n", start)) < 0 and self._grow(start):
            pass
        return end if end >= 0 else len(self.text)

    def skip_line(self) -> None:
        while (end := self.text.find("\n", self.at)) < 0 and self.text:
            self.text, self.at, self._counted = self._source.read(_CHUNK), 0, 0
        self.at = max(end, 0)

    def value_end(self, start: int) -> int:
        """Find a value's end by its brackets alone, which works for most values that are not valid."""
        depth, resume = 0, start
        while True:
            scanned, resume = resume, len(self.text)
            for token in _TOKEN.finditer(self.text, scanned):
                mark = self.text[token.start()]
                if token["cut"] is not None:
                    resume = token.start()
                elif mark in "[{":
                    depth += 1
                    if depth > 100 * self.limits.depth:
                        raise _too_deep(self.limits)
                elif mark != '"' and depth == 0:
                    return token.start()
                elif mark in "]}" and (depth := depth - 1) == 0:
                    return token.end()
            if not self._grow(start):
                if len(self.text) - start > self.limits.characters:
                    raise _too_long(self.limits)
                raise FormatError("it is not valid JSON: a bracket or a quote is never closed")

    def parse(self, start: int, end: int) -> Any:
        if end - start > self.limits.characters:
            raise _too_long(self.limits)
        text = self.text[start:end].rstrip(_SPACE)
        _require_utf8(text)
        try:
            value = _decoded(text)
        except json.JSONDecodeError as error:
            where = f"line {self.line + error.lineno - 1}" if "\n" in text else f"character {error.pos + 1}"
            raise FormatError(f"it is not valid JSON: {error.msg.removesuffix(' at')} at {where}") from None
        except RecursionError:
            raise _too_deep(self.limits) from None
        except ValueError:
            raise FormatError("it holds a number with too many digits") from None
        if text.count("{") + text.count("[") > self.limits.depth:
            _require_shallow(value, self.limits)
        return value

    def quick_end(self, start: int) -> int:
        """Do `value_end`'s job at the parser's speed, when the value is valid and already in the window."""
        if self.text.startswith(("{", "["), start):
            try:
                return _DECODER.raw_decode(self.text, start)[1]
            except ValueError, RecursionError:
                pass
        return self.value_end(start)


def _decoded(text: str) -> Any:
    try:
        return msgspec.json.decode(text)  # Twice as quick, for the entries that are strict JSON.
    except msgspec.DecodeError:
        return _DECODER.decode(text)


def _too_long(limits: ReadLimits) -> FormatError:
    return FormatError(f"it is longer than the limit of {limits.characters:,} characters")


def _too_deep(limits: ReadLimits) -> FormatError:
    return FormatError(f"it is nested deeper than the limit of {limits.depth} levels")


def _require_utf8(text: str) -> None:
    # The decoder marks each byte that it cannot read with a surrogate, so that only one entry is refused.
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise FormatError("it is not UTF-8 text: save the file as UTF-8") from None


def _require_shallow(value: Any, limits: ReadLimits) -> None:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(limits.depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise _too_deep(limits)


def is_message(value: object) -> bool:
    """Tell a chat message from an entry that holds messages."""
    if not isinstance(value, dict):
        return False
    names = {name.lower() for name in value}
    return "role" in names and not names.isdisjoint(("content", "contents", "tool_calls", "function_call"))


def _opens_entries(cursor: _Cursor) -> bool:
    """Tell whether an array of entries is ahead. An array of messages is itself one entry."""
    if cursor.text[cursor.at] != "[":
        return False
    start = cursor.next_visible(cursor.at + 1)
    try:
        return not is_message(cursor.parse(start, cursor.quick_end(start)))
    except FormatError:
        return True


def _is_json_lines(cursor: _Cursor) -> bool:
    """Tell whether the first line holds a whole value, or is a damaged one that such a line follows."""
    start = cursor.at
    first_end = cursor.line_end(start)
    if first_end - start > cursor.limits.characters:
        return True
    if not cursor.text[start:first_end].strip("[{" + _SPACE):
        return False
    for _ in range(3):
        end = cursor.line_end(start)
        try:
            value = cursor.parse(start, end)
        except FormatError:
            start = cursor.next_visible(end)
            continue
        return start == cursor.at or (
            cursor.text[start - 1] == "\n" and isinstance(value, (dict, list)) and not is_message(value)
        )
    return False


def _entry(cursor: _Cursor, number: int, end: int) -> Entry:
    start, cursor.at = cursor.at, end
    try:
        return Entry(number=number, line=cursor.line, value=cursor.parse(start, end), size=end - start)
    except FormatError as error:
        return Entry(number=number, line=cursor.line, fault=str(error))


def _lines(cursor: _Cursor) -> Iterator[Entry]:
    number = 0
    while cursor.begin():
        number += 1
        yield _entry(cursor, number, cursor.line_end(cursor.at))
        cursor.skip_line()


def _value_ends(cursor: _Cursor) -> Iterator[int]:
    """Walk to each entry of some JSON documents, and yield where it ends."""
    while opening := cursor.begin():
        if opening not in "[{":
            raise FormatError("it is not a JSON object or array")
        if not _opens_entries(cursor):
            yield cursor.quick_end(cursor.at)
            continue
        cursor.at += 1
        while (mark := cursor.begin()) != "]":
            if not mark:
                raise FormatError("the file ends before its array is closed")
            if mark == "}":
                raise FormatError("it is not valid JSON: a closing brace matches nothing")
            if mark == ",":
                cursor.at += 1
            else:
                yield cursor.quick_end(cursor.at)
        cursor.at += 1


def _documents(cursor: _Cursor) -> Iterator[Entry]:
    number = 1
    try:
        for end in _value_ends(cursor):
            yield _entry(cursor, number, end)
            number += 1
    except FormatError as error:
        yield Entry(number=number, line=cursor.line, fault=f"{error}{_REST}")


def read_entries(stream: IO[bytes], limits: ReadLimits | None = None) -> Generator[Entry]:
    """Read a JSON array, JSON Lines or JSON objects. A stream that is none of them raises `FormatError`."""
    source = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
    try:
        cursor = _Cursor(source, limits or ReadLimits())
        opening = cursor.begin()
        if not opening:
            return
        if "\x00" in cursor.text[cursor.at : cursor.at + 8]:
            raise FormatError("the input is not UTF-8 text: save it as UTF-8, uncompressed")
        if not _opens_entries(cursor) and _is_json_lines(cursor):
            yield from _lines(cursor)
        elif opening in "[{":
            yield from _documents(cursor)
        else:
            raise FormatError(
                f"line {cursor.line} does not start a JSON array, an object or JSON Lines in UTF-8"
            )
    finally:
        if not stream.closed:
            source.detach()  # The stream is the caller's to close.
