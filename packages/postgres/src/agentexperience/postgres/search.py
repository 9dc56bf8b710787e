"""Reading our text index, and the contract's search where that is absent."""

from collections.abc import Sequence
from typing import Any

import msgspec

from agentexperience.core.ports import Access
from agentexperience.core.record.index import (
    CATCH_UP,
    CandidateQuery,
    ContractSearch,
    Found,
    IndexState,
    Postings,
)
from agentexperience.core.record.values import Record
from agentexperience.postgres.borrowing import owner_in
from agentexperience.postgres.records import readable
from agentexperience.postgres.session import Session, Sessions

_FOUND = msgspec.json.Decoder(Found)


async def postings(session: Session, terms: Sequence[str]) -> Postings | None:
    if not session.catalog.own:
        return None
    [(epoch, slots, wordings, *columns, lapsed)] = await session.fetch("read_postings", terms)
    if epoch is None:
        return Postings()
    return Postings(
        IndexState(epoch, slots, wordings),
        list(zip(*(each or () for each in columns), strict=True)),
        lapsed or (),
    )


async def candidates(session: Session, query: CandidateQuery) -> Found:
    [(found,)] = await session.fetch(
        "read_candidates", query.slots, query.skip_lessons, query.since, CATCH_UP
    )
    return found_in(found, borrows=session.catalog.borrows)


def found_in(text: str | None, *, borrows: bool) -> Found:
    found = _FOUND.decode(text) if text else Found()
    return found if borrows else Found(found.state, [each for each in found.candidates if not each.borrowed])


async def search_text(
    sessions: Sessions, access: Access, query: ContractSearch
) -> list[tuple[Record, float]]:
    rows = await sessions.run(access, _matches, query)
    return [(record, row[-1]) for record, row in await readable(sessions.vault, rows, owner_in)]


async def _matches(session: Session, query: ContractSearch) -> list[Any]:
    return await session.fetch(
        "search_by_function" if session.catalog.search_function else "search_by_query",
        query.text,
        query.statuses,
        query.min_confidence,
        query.limit,
        query.exclude_model_authored,
        query.minimum_matched_terms,
    )
