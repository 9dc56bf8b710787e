"""A clock that moves only when it is told to."""

from datetime import UTC, datetime, timedelta


class ScriptedClock:
    """Pass one as `Memory(clock=...)`."""

    def __init__(self, now: datetime = datetime(2027, 1, 1, tzinfo=UTC)) -> None:
        self.now = now

    def __call__(self) -> datetime:
        return self.now

    def advance(self, span: timedelta) -> None:
        self.now += span
