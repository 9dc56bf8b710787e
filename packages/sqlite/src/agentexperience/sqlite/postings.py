"""The text index: keeping it, and searching it."""

from sqlite3 import Connection

import msgspec

from agentexperience.core.identity import Scope
from agentexperience.core.recall.relevance import probe
from agentexperience.core.record.index import Candidate, Entry, Matches, TextQuery
from agentexperience.sqlite.rows import fields, json
from agentexperience.sqlite.statements import sql


def post(connection: Connection, scope: int, record: int, entry: Entry) -> None:
    """Make an eligible record findable."""
    for each in entry.wordings:
        wording = sql.find_wording(connection, scope=scope, key=each.key)
        if wording is None:
            terms = json(each.terms)
            wording = sql.add_wording(
                connection, scope=scope, key=each.key, terms=" ".join(each.terms), record=record
            )
            sql.add_postings(
                connection,
                scope=scope,
                terms=terms,
                wording=wording,
                size=len(each.terms),
                lesson=entry.lesson,
            )
            sql.count_terms(connection, scope=scope, terms=terms, change=1)
            sql.count_wordings(connection, scope=scope, change=1)
        else:
            sql.challenge_head(connection, wording=wording, record=record)
        sql.add_copy(connection, wording=wording, record=record)


def search(connection: Connection, scope: Scope, query: TextQuery) -> Matches:
    known = sql.find_scope(connection, fields=fields(scope))
    if known is None:
        return Matches()
    number, wordings = known
    frequencies = dict(sql.term_frequencies(connection, scope=number, terms=json(query.terms)))
    weights, asked = probe(query, frequencies, wordings)
    rows = sql.candidates(
        connection,
        scope=number,
        weights=json(weights),
        asked=asked,
        usual=asked / len(query.terms),
        postings=query.postings,
        most=query.limit,
        skip_lessons=json(query.skip_lessons),
    )
    return Matches(msgspec.convert(list(rows), tuple[Candidate, ...], strict=False), wordings, frequencies)
