"""Reading a scope's recurring failures."""

from collections.abc import Iterable
from uuid import UUID

from agentexperience.core.block import recurring
from agentexperience.core.block.eligibility import unshowable
from agentexperience.core.block.listing import ListOutcome, probe
from agentexperience.core.block.note import note_of
from agentexperience.core.block.recurring import FailurePage, RecurringFailure
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.flows.signing import vetted
from agentexperience.core.ports import Access
from agentexperience.core.record.index import Noted
from agentexperience.core.record.recurring import FailureTally


async def failures(runtime: Runtime, access: Access, limit: int, after: str | None) -> FailurePage:
    probe(limit, include_ineligible=True)
    start, now, settings = recurring.rank_of(after), runtime.now(), runtime.settings
    if not access.permitted:
        return FailurePage(outcome=ListOutcome.DENIED, generated_at=now)
    tallies = await runtime.store.failures(access, start, limit + 1)
    if tallies is None:
        return FailurePage(tracked=False, generated_at=now)
    shown = tallies[:limit]
    read: dict[UUID, Noted] = {}
    usable: set[UUID] = set()

    async def fetch(ids: Iterable[UUID]) -> None:
        if wanted := list(set(ids) - read.keys()):
            for id, noted in (await runtime.store.get(access, wanted)).items():
                read[id] = noted
                if not unshowable(vetted(runtime, noted).record, settings.eligibility, settings.block, now):
                    usable.add(id)

    def served(tally: FailureTally) -> bool:
        return tally.examples[0] in (usable if tally.rank.solved else read)

    # The store knows a record's status. Whether it may be shown is known only once it is read whole.
    await fetch(tally.examples[0] for tally in shown)
    await fetch(id for tally in shown if not served(tally) for id in tally.examples)

    items = []
    for tally in shown:
        key = tally.rank.key
        examples = [
            (each.record, each.note or note_of(each.record, settings.block))
            for id in tally.examples[: 1 if served(tally) else None]
            if (each := read.get(id))
        ]
        if not examples:  # Erased since it was counted.
            continue
        fixers = (
            record.id
            for record, note in examples
            if record.id in usable and recurring.fixes(key, record, note, settings.block)
        )
        tool, error_class = recurring.named(key, *examples[0])
        items.append(
            RecurringFailure(
                tool=tool,
                error_class=error_class,
                runs=tally.rank.runs,
                calls=tally.calls,
                fixed_runs=tally.fixed_runs,
                fix=next(fixers, None),
                example=examples[0][0].id,
            )
        )
    return FailurePage(
        items=tuple(sorted(items, key=lambda each: each.fix is not None)),
        next=recurring.cursor(shown[-1].rank) if len(tallies) > limit else None,
        generated_at=now,
    )
