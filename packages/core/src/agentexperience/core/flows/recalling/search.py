"""The text channel: from a request's terms to scored candidates."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import cast

from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.ports import Access, ContractSearcher
from agentexperience.core.recall import relevance
from agentexperience.core.recall.bitmaps import assemble, nearest
from agentexperience.core.recall.cache import View
from agentexperience.core.recall.indexing import FAILURE, candidates_of
from agentexperience.core.recall.relevance import Asked
from agentexperience.core.recall.selection import Scored
from agentexperience.core.recall.terms import asked_readings
from agentexperience.core.record.index import SIZE_TERMS, Candidate, CandidateQuery, ContractSearch
from agentexperience.core.settings import Settings
from agentexperience.core.text import abridge, storable

_CONTRACT_TEXT, _CONTRACT_ROWS = 4096, 200
_ASSUMED_SIZE = 1000


class TextSearch:
    """One request's search, which can be widened."""

    def __init__(self, runtime: Runtime, access: Access, text: str) -> None:
        self._runtime, self._access = runtime, access
        self._text = text
        self._readings = asked_readings(text)
        self.terms = {*SIZE_TERMS, FAILURE, *(term for reading in self._readings for term in reading.terms)}
        self._asked = [Asked({"": 1.0})]
        self._overlaps: list[dict[tuple[int, str], Scored]] = [{}]
        """For each of `_asked`, the candidates that have been read so far, by ID and terms."""
        self.unseen = 0.0
        """About the best relevance that the last limit may have hidden."""

    async def find(self, limit: int, skip_lessons: Collection[int]) -> list[Scored]:
        """Read up to `limit` candidates for each reading, and score all that have been read so far."""
        if not self._readings:
            return []
        runtime, access = self._runtime, self._access
        view = runtime.bitmaps.view(access.scope, self.terms)
        for _ in range(2):  # If the cached bitmaps prove too old, search once more with fresh ones.
            view = await self._complete(view)
            if view is None:
                return await self._find_without_index(limit)
            weights = self._weights(view)
            near = [nearest(asked.weights, view.bitmaps, limit) for asked in weights]
            since, slots = view.state.slots, [slot for each in near for slot in each.slots]
            query = CandidateQuery(slots=slots, skip_lessons=list(skip_lessons), since=since)
            found = await runtime.store.candidates(access, query)
            runtime.bitmaps.advance(access.scope, found, since)
            if found.state == view.state:
                break
            if view.advance(found, since):
                weights = self._weights(view)
                break
            view = None
        self._ask(weights)
        self._add(found.candidates)
        self.unseen = 0.0
        for each, scored in zip(near, self._overlaps, strict=True):
            if each.unseen:
                wanted = set(each.slots)
                weakest = min(
                    (match for match, candidate in scored.values() if candidate.slot in wanted), default=1
                )
                self.unseen = max(self.unseen, each.unseen if skip_lessons else weakest)
        return self._combined()

    def include(self, candidates: Iterable[Candidate]) -> list[Scored]:
        """Score more candidates, with all that have been read so far."""
        self._add(candidates)
        return self._combined()

    def _ask(self, weights: list[Asked]) -> None:
        """Go by these weights from now on, for the candidates that were read earlier too."""
        known = [candidate for _, candidate in self._overlaps[0].values()]
        self._asked, self._overlaps = weights, [{} for _ in weights]
        self._add(known)

    def _add(self, candidates: Iterable[Candidate]) -> None:
        keyed = {(each.id.int, each.terms): each for each in candidates}
        for asked, scored in zip(self._asked, self._overlaps, strict=True):
            scored.update(zip(keyed, relevance.overlaps(asked, keyed.values()), strict=True))

    def _combined(self) -> list[Scored]:
        return relevance.combined([scored.values() for scored in self._overlaps])

    async def _complete(self, view: View | None) -> View | None:
        """Read the bitmaps that `view` lacks."""
        missing = [term for term in self.terms if view is None or term not in view.bitmaps]
        if view is not None and not missing:
            return view
        postings = await self._runtime.store.postings(self._access, missing)
        if postings is None:
            return None
        bitmaps = assemble(missing, postings)
        self._runtime.bitmaps.keep(self._access.scope, postings.state, bitmaps)
        if view is None:
            return View(postings.state, bitmaps)
        return View(view.state, view.bitmaps | bitmaps)

    async def _find_without_index(self, limit: int) -> list[Scored]:
        """Score what the contract's search finds. Each term's weight comes from those records alone."""
        settings = self._runtime.settings
        query = contract_query(
            self._text, limit, settings, 1 if min(len(each.terms) for each in self._readings) < 4 else 2
        )
        rows = await cast(ContractSearcher, self._runtime.store).search_text(self._access, query)
        candidates = candidates_of([record for record, _ in rows], settings.block, self._access.scope)
        frequencies = Counter(term for each in candidates for term in each.terms.split(" "))
        self._ask([relevance.weighed(terms, frequencies, _ASSUMED_SIZE) for terms in self._readings])
        return self.include(candidates)

    def _weights(self, view: View) -> list[Asked]:
        frequencies = {
            term: view.bitmaps[term].bit_count() for reading in self._readings for term in reading.terms
        }
        wordings = max(view.state.wordings - view.bitmaps[FAILURE].bit_count(), *frequencies.values())
        return [relevance.weighed(reading, frequencies, wordings) for reading in self._readings]


def contract_query(
    text: str, limit: int, settings: Settings, minimum_matched_terms: int = 1
) -> ContractSearch:
    return ContractSearch(
        text=abridge(storable(text), _CONTRACT_TEXT),
        min_confidence=settings.eligibility.min_confidence,
        limit=min(2 * limit, _CONTRACT_ROWS),
        exclude_model_authored=settings.eligibility.exclude_model_authored,
        minimum_matched_terms=minimum_matched_terms,
    )
