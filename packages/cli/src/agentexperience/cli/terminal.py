"""Printing. Stored text came from models, tools and users, so none of it may control the terminal."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from agentexperience.core.record.time import Instant

# Controls other than tab and line feed, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out each character that a terminal would obey, as JSON escapes it."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def one_line(value: object) -> str:
    """Make a value printable within a line, so that it cannot pass for a line of ours."""
    return printable(str(value)).replace("\n", "\\n").replace("\t", " ")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def moment(instant: Instant) -> str:
    return f"{instant.to_datetime():%Y-%m-%dT%H:%M:%SZ}"


def _write(text: str, *, err: bool) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), file=stream)


def echo(text: str = "") -> None:
    """Print data on standard output."""
    _write(printable(text), err=False)


def notice(text: str) -> None:
    """Print one line for the person, on standard error."""
    _write(one_line(text), err=True)


def echo_json(value: object) -> None:
    """Print one of core's structs as a line of JSON, in UTF-8."""
    from agentexperience.core.record.codec import to_json

    click.echo(printable(to_json(value).decode()).encode())


def table(rows: Iterable[Sequence[object]]) -> str:
    """Align columns. Nothing is cut or wrapped, so that an ID can be copied and a row can be searched."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), 40) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells)
