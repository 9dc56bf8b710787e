"""All that a reviewer is shown of one record."""

import msgspec

from agentexperience.core.block.listing import LessonView
from agentexperience.core.block.timeline import TimelineCall
from agentexperience.core.governance.confidence import Report
from agentexperience.core.record.ledger import Logged
from agentexperience.core.record.values import Record
from agentexperience.core.record.weighing import Weighed

MOST_SHOWN = 100


class Description(msgspec.Struct, frozen=True, kw_only=True):
    """Only `lesson.block` is neutralized: whoever shows the other text must escape it."""

    record: Record
    lesson: LessonView
    """The block that an agent would get, or why none will."""
    timeline: tuple[TimelineCall, ...]
    verified_runs: int
    """How many of the scope's runs with these steps verified. 0 where the store keeps no tally."""
    failed_runs: int
    injections_tracked: bool
    history: tuple[Logged, ...]
    """The events of the last `MOST_SHOWN` revisions, oldest first."""
    confidence: Report | None
    """Where the counters came from. None if the record was erased while it was read."""
    evidence: tuple[Weighed, ...]
    """The first `MOST_SHOWN` rows of the evidence ledger."""
    more_evidence: bool
