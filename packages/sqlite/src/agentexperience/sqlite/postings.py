"""The text index: keeping it, and reading it."""

from collections.abc import Mapping, Sequence
from sqlite3 import Connection

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.record.index import (
    BLOCK_SLOTS,
    CATCH_UP,
    Candidate,
    CandidateQuery,
    Entry,
    Found,
    IndexState,
    Postings,
    posted,
)
from agentexperience.core.record.time import Instant
from agentexperience.sqlite.rows import fields, json
from agentexperience.sqlite.statements import sql


def flipped(bits: bytes, mask: bytes) -> bytes:
    """Flip some bits of a block. SQL calls this."""
    return _block(int.from_bytes(bits, "little") ^ int.from_bytes(mask, "little"))


def _block(bits: int) -> bytes:
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def post(connection: Connection, scope: int, entries: Mapping[int, Entry]) -> None:
    """Make eligible records findable. They are given by their numbers."""
    added: dict[int, Sequence[str]] = {}
    for record, entry in entries.items():
        for each in entry.wordings:
            slot = sql.find_wording(connection, scope=scope, key=each.key)
            if slot is None:
                slot = sql.take_slot(connection, scope=scope)
                terms = " ".join(each.terms)
                sql.add_wording(connection, scope=scope, slot=slot, key=each.key, terms=terms, record=record)
                added[slot] = each.terms
            else:
                sql.challenge_head(connection, scope=scope, slot=slot, record=record)
            sql.add_copy(connection, scope=scope, slot=slot, record=record)
    if added:
        _flip(connection, scope, added)


def withdraw(connection: Connection, scope: int, record: int) -> None:
    """Take a record out. A wording goes with its last copy."""
    wordings = list(sql.wordings_of(connection, record=record))
    sql.drop_copies(connection, record=record)
    for slot, head, terms in wordings:
        if head == record and not _elect(connection, scope, slot):
            _drop(connection, scope, slot, terms)
    lend(connection, record)


def lend(connection: Connection, record: int) -> None:
    """Make the recipients' wordings of a record match its live grants. Call it whenever those change."""
    due = list(sql.loans_due(connection, record=record, now=Instant.now()))
    wanted, kept = {each[:3] for each in due}, set()
    for scope, slot, terms, until in list(sql.loans_posted(connection, record=record)):
        if (scope, until, terms) in wanted:
            kept.add((scope, until, terms))
        else:
            _drop(connection, scope, slot, terms)
    for scope, until, terms, key in due:
        if (scope, until, terms) not in kept:
            slot = sql.take_slot(connection, scope=scope)
            sql.add_loan(connection, scope=scope, slot=slot, key=key, terms=terms, record=record, until=until)
            _flip(connection, scope, {slot: terms.split(" ")})


def reconsider(connection: Connection, scope: int, record: int) -> None:
    """Choose the heads of a record's wordings again, now that its standing has changed."""
    for slot, head, _ in list(sql.wordings_of(connection, record=record)):
        if head == record:
            _elect(connection, scope, slot)
        else:
            sql.challenge_head(connection, scope=scope, slot=slot, record=record)


def read(connection: Connection, scope: Scope, terms: Sequence[str]) -> Postings:
    now = Instant.now()
    known = sql.index_state(connection, fields=fields(scope), now=now)
    if known is None:
        return Postings()
    return Postings(
        IndexState(*known[1:]),
        list(sql.postings(connection, scope=known[0], terms=json(terms))),
        [slot for slot, _ in sql.lapsed_loans(connection, fields=fields(scope), now=now)],
    )


def candidates(connection: Connection, scope: Scope, query: CandidateQuery) -> Found:
    now = Instant.now()
    known = sql.index_state(connection, fields=fields(scope), now=now)
    if known is None:
        return Found()
    state = IndexState(*known[1:])
    slots = {*query.slots, *range(query.since, min(state.slots, query.since + CATCH_UP))}
    rows = sql.candidates(
        connection,
        scope=known[0],
        slots=json(slots),
        since=query.since,
        skip_lessons=json(query.skip_lessons),
        now=now,
    )
    return Found(state, msgspec.convert(list(rows), list[Candidate], strict=False))


def _elect(connection: Connection, scope: int, slot: int) -> bool:
    best = sql.best_copy(connection, scope=scope, slot=slot)
    if best is not None:
        sql.set_head(connection, scope=scope, slot=slot, record=best)
    return best is not None


def _drop(connection: Connection, scope: int, slot: int, terms: str) -> None:
    sql.drop_wording(connection, scope=scope, slot=slot)
    _flip(connection, scope, {slot: terms.split(" ")})
    sql.drop_empty_postings(connection, scope=scope, terms=json(posted(terms.split(" "))))
    sql.retire_slot(connection, scope=scope)


def _flip(connection: Connection, scope: int, wordings: Mapping[int, Sequence[str]]) -> None:
    """Flip each slot's bit under its terms, writing once a block that several of them share."""
    masks: dict[tuple[str, int], int] = {}
    for slot, terms in wordings.items():
        block, bit = divmod(slot, BLOCK_SLOTS)
        for term in posted(terms):
            masks[term, block] = masks.get((term, block), 0) ^ 1 << bit
    rows = (
        {"scope": scope, "term": term, "block": block, "bits": _block(mask)}
        for (term, block), mask in masks.items()
    )
    sql.flip_postings(connection, rows)
