"""The lessons that recall would choose if it scored every record, against those that it does choose."""

from collections import defaultdict
from uuid import UUID

import numpy as np

from agentexperience.core import Memory
from agentexperience.core.capture.prepare import prepare_request
from agentexperience.core.flows.recalling.nearby import VectorSearch
from agentexperience.core.flows.recalling.search import TextSearch
from agentexperience.core.flows.runtime import Runtime
from agentexperience.core.recall import closeness, ranking
from agentexperience.core.recall.selection import Scored, select
from agentexperience.core.recall.terms import LONG_REQUEST, reading
from agentexperience.core.record.index import Candidate, CandidateQuery
from tools.bench import corpus, loading
from tools.bench.harness import IDENTITY, PATIENT, Filled, recall
from tools.bench.vectors import Floats, Precomputed

_ACCESS = loading.access_to(IDENTITY.scope)
_NEAREST = 1_000


async def returned(where: Filled, embedder: Precomputed, queries: list[str]) -> list[tuple[int, int]]:
    """For text and then with vectors: how many of the exhaustive lessons were returned, and of how many."""
    numbers = {loading.record_id(number): number for number in range(where.size)}
    found, due = [0, 0], [0, 0]
    async with (
        Memory(where.url, settings=PATIENT) as plain,
        Memory(where.url, embedder=embedder, settings=PATIENT) as hybrid,
    ):
        candidates, texts = await _everything(plain), corpus.requests(where.size)
        if {each.id for each in candidates} != numbers.keys():
            raise RuntimeError("the index does not list every record")
        matrix = np.array([embedder.table[texts[numbers[each.id]]] for each in candidates])
        holders = defaultdict(list)
        for at, each in enumerate(candidates):
            for term in each.terms.split(" "):
                holders[term].append(at)
        for query in queries:
            text = prepare_request(query, PATIENT.prepare)
            search, usual, cosines = await _begin(hybrid._runtime, text, matrix)
            # A record that shares no term, and has a thousand nearer ones before it, cannot be chosen.
            places = {at for term in reading(text).terms for at in holders[term]}
            places.update(np.argsort(cosines)[-_NEAREST:].tolist())
            overlaps = search.include(candidates[at] for at in places)
            known = {candidates[at].id: float(cosines[at]) for at in places}
            fused = closeness.fused(overlaps, known, usual, partly_seen=len(text) > LONG_REQUEST)
            for channel, (memory, scored) in enumerate([(plain, overlaps), (hybrid, fused)]):
                best = _chosen(memory._runtime, scored)
                lessons = (await recall(memory.acting_as(IDENTITY), query)).lessons
                found[channel] += len(best & {each.id for each in lessons})
                due[channel] += len(best)
    return list(zip(found, due, strict=True))


async def _everything(memory: Memory) -> list[Candidate]:
    postings = await memory.store.postings(_ACCESS, [])
    assert postings
    count = postings.state.slots
    candidates: list[Candidate] = []
    for start in range(0, count, 1_000):
        query = CandidateQuery(slots=list(range(start, min(start + 1_000, count))), since=count)
        candidates += (await memory.store.candidates(_ACCESS, query)).candidates
    return candidates


async def _begin(runtime: Runtime, text: str, matrix: Floats) -> tuple[TextSearch, float, Floats]:
    """Search as recall does, for its term weights and its background, and add every exact cosine."""
    assert runtime.vectors
    search, nearby = TextSearch(runtime, _ACCESS, text), VectorSearch(runtime, runtime.vectors, _ACCESS, text)
    limit = runtime.settings.selection.candidates
    await nearby.fuse(search, await search.find(limit, ()), limit, ())
    if nearby.fallback:
        raise RuntimeError(f"the vector search failed: {nearby.reason}")
    return search, nearby.usual, matrix @ np.asarray(nearby.vector, np.float32)


def _chosen(runtime: Runtime, scored: list[Scored]) -> set[UUID]:
    settings, now = runtime.settings, runtime.now()
    selection = select(
        scored,
        limit=settings.block.max_records,
        excluded=lambda _: None,
        rank=lambda candidate, match: ranking.components(candidate, match, {}, now, settings.ranking),
        policy=settings.selection,
    )
    return {choice.candidate.id for choice in selection.chosen}
