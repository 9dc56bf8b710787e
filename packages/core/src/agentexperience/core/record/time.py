"""Instants and durations in whole ticks of 100 ns, one digit finer than `datetime` can hold."""

import time
from datetime import UTC, datetime, timedelta
from typing import Self

TICKS_PER_SECOND = 10_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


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

    def to_datetime(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self // 10)

    def truncated(self) -> Self:
        """Drop the seventh digit, which a database column cannot hold."""
        return type(self)(self - self % 10)


class Duration(int):
    """A signed number of ticks. `str()` gives the contract's form."""

    __slots__ = ()

    @classmethod
    def of(cls, span: timedelta) -> Self:
        return cls(span // _MICROSECOND * 10)

    def to_timedelta(self) -> timedelta:
        return timedelta(microseconds=self // 10)
