"""What a soak does, all of it derived from one seed."""

import random
from collections.abc import Iterator, Sequence

import msgspec

from agentexperience.core import Identity, Scope, Timeouts


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    runs: int = 5000
    """The soak goes on until this many have ended, and every fault has had a turn."""
    agents: int = 200
    processes: int = 4
    tenants: int = 20
    seed: int = 1
    kills: bool = True
    timeouts: Timeouts = Timeouts()
    think: float = 3.0
    """The mean of the seconds that an agent rests before each call."""
    calm: float = 15.0
    """The mean of the seconds between faults."""
    slack: float = 2.0
    """How many seconds past its timeouts a call may take, since it shares a processor."""
    patience: float = 60.0
    """How long to wait for a fault to be felt, and for memory to work again."""

    def schedule(self, faults: Sequence[str]) -> Iterator[tuple[str, float, float]]:
        """Yield each fault in shuffled rounds, with the seconds before it and the least that it lasts."""
        chance = random.Random(self.seed)
        while True:
            for fault in chance.sample(faults, len(faults)):
                lasts = self.timeouts.finalize * chance.uniform(1.1, 2)
                yield fault, self.calm * chance.uniform(0.5, 1.5), lasts


def identity(tenant: int) -> Identity:
    return Identity(principal="soak", scope=Scope(account(tenant), "soak", "faults"))


def account(tenant: int) -> str:
    """The word that marks everything of a tenant's."""
    return f"tenant{tenant}x"
