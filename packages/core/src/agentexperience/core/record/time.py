"""Instants and durations in whole ticks of 100 ns, one digit finer than `datetime` can hold."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Self

from agentexperience.core.errors import FormatError, UsageError

TICKS_PER_SECOND = 10_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NAIVE_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_FIRST_SECOND = -62_135_596_800  # 0001-01-01T00:00:00
_LAST_SECOND = 253_402_300_799  # 9999-12-31T23:59:59

_INSTANT = re.compile(
    r"(\d{4}-\d\d-\d\dT(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d)(?:\.(\d{1,7})\d*+)?"
    r"(?:Z|\+00:00|([+-](?:(?:0\d|1[0-3]):[0-5]\d|14:00)))",
    re.ASCII,
)
_DURATION = re.compile(
    r"(-)?(?:(\d{1,8})\.)?([01]?\d|2[0-3]):([0-5]?\d):([0-5]?\d)(?:\.(\d{1,7}))?", re.ASCII
)
_BAD_INSTANT = "an instant must be a real date and time with an offset, like 2026-01-31T09:30:00.5+00:00"
_BAD_DURATION = "a duration must be [-][d.]hh:mm:ss[.fffffff], within 64 bits of ticks"


# The instants of one run crowd into a few seconds, so the calendar is seldom consulted.
@lru_cache(maxsize=1024)
def _read_second(text: str) -> int:
    span = datetime.fromisoformat(text) - _NAIVE_EPOCH
    return span.days * 86_400 + span.seconds


@lru_cache(maxsize=1024)
def _write_second(second: int) -> str:
    if not _FIRST_SECOND <= second <= _LAST_SECOND:
        raise FormatError("an instant must lie in the years 1 to 9999")
    return (_NAIVE_EPOCH + timedelta(0, second)).isoformat()


class Instant(int):
    """Ticks since 1970-01-01 UTC. `str()` gives the contract's form."""

    __slots__ = ()

    @classmethod
    def now(cls) -> Self:
        return cls(time.time_ns() // 100)

    @classmethod
    def of(cls, moment: datetime) -> Self:
        """Convert a `datetime` that has a time zone."""
        return cls((moment - _EPOCH) // _MICROSECOND * 10)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a date and time with `Z` or an offset. Digits past the seventh are cut."""
        match = _INSTANT.fullmatch(text)
        if match is None:
            raise FormatError(_BAD_INSTANT)
        whole, fraction, offset = match.groups()
        try:
            second = _read_second(whole)
        except ValueError:
            raise FormatError(_BAD_INSTANT) from None
        if offset:
            shift = int(offset[1:3]) * 3600 + int(offset[4:]) * 60
            second += shift if offset[0] == "-" else -shift
            if not _FIRST_SECOND <= second <= _LAST_SECOND:
                raise FormatError(_BAD_INSTANT)
        return cls(second * TICKS_PER_SECOND + (int(fraction.ljust(7, "0")) if fraction else 0))

    def to_datetime(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self // 10)

    def truncated(self) -> Self:
        """Drop the seventh digit, which a database column cannot hold."""
        return type(self)(self - self % 10)

    def __str__(self) -> str:
        second, fraction = divmod(self, TICKS_PER_SECOND)
        if not fraction:
            return _write_second(second) + "+00:00"
        return f"{_write_second(second)}.{str(fraction).zfill(7).rstrip('0')}+00:00"

    def __repr__(self) -> str:
        in_range = _FIRST_SECOND <= self // TICKS_PER_SECOND <= _LAST_SECOND
        return f"Instant.parse('{self}')" if in_range else f"Instant({int(self)})"


def as_instant(moment: datetime | Instant) -> Instant:
    """Take an instant as a host gives it."""
    if isinstance(moment, Instant):
        return moment
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise UsageError("an instant must be a datetime with a time zone")
    return Instant.of(moment)


class Duration(int):
    """A signed number of ticks. `str()` gives the contract's form."""

    __slots__ = ()

    @classmethod
    def of(cls, span: timedelta) -> Self:
        return cls(span // _MICROSECOND * 10)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `[-][d.]hh:mm:ss[.fffffff]`, with or without its padding zeros."""
        match = _DURATION.fullmatch(text)
        if match is None:
            raise FormatError(_BAD_DURATION)
        negative, days, hours, minutes, seconds, fraction = match.groups()
        ticks = int(seconds + (fraction or "").ljust(7, "0"))
        if days or hours != "00" or minutes != "00":
            ticks += ((int(days or 0) * 24 + int(hours)) * 60 + int(minutes)) * 60 * TICKS_PER_SECOND
        if negative:
            ticks = -ticks
        if not -(2**63) <= ticks < 2**63:
            raise FormatError(_BAD_DURATION)
        return cls(ticks)

    def __str__(self) -> str:
        if 0 < self < TICKS_PER_SECOND:
            return "00:00:00." + int.__repr__(self).zfill(7)
        seconds, fraction = divmod(abs(self), TICKS_PER_SECOND)
        days, seconds = divmod(seconds, 86_400)
        text = _write_second(seconds)[11:]
        if days:
            text = f"{days}.{text}"
        if fraction:
            text = f"{text}.{fraction:07}"
        return "-" + text if self < 0 else text

    def __repr__(self) -> str:
        return f"Duration.parse('{self}')"
