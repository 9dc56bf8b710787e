"""Recall by meaning and indexing, on every store, with embedders that work and that do not."""

import asyncio
import math
import threading
from array import array
from uuid import uuid4

import pytest
from msgspec.structs import replace

from agentexperience.core import Authorization, Identity, Scope, Settings, Timeouts
from agentexperience.core.flows.embedding import MAX_IN_FLIGHT
from agentexperience.core.ports import Access
from agentexperience.core.recall.closeness import UNRELATED
from agentexperience.core.recall.summary import content_hash, summary
from agentexperience.core.record.vectors import Embedding
from agentexperience.core.stores import vector_index_for
from agentexperience.core.testing import ScriptedEmbedder

pytestmark = pytest.mark.pgvector

REQUEST, PARAPHRASE = "the refund is stuck", "my money back never arrived"
TOPICS = {"refund": ["money back", "Rückerstattung", "Rückerstattungen"], "stuck": ["never arrived"]}
PATIENT = Timeouts(recall=60, vectors=60)
HASTY = Timeouts(recall=60, vectors=0.02, embed=0.02)


def scripted(**options):
    return ScriptedEmbedder(TOPICS, **options)


def answering(embed):
    embedder = scripted()
    embedder.embed = embed
    return embedder


def ids(found):
    assert found.outcome == "Completed", found.reason
    return [lesson.id for lesson in found.lessons]


def asked(embedder):
    return [text for call in embedder.calls for text in call if text not in UNRELATED]


async def flood(mine, texts):
    runs = [mine.run("triage", task=text, recall=False) for text in texts]
    for run in runs:
        run.record_call("refund", {}, result="ok")
        run.verdict(True)
    await mine.finalize_all(runs)


@pytest.fixture
def using(open_memory, identity, events):
    def using(embedder, timeouts=PATIENT, identity=identity):
        settings = Settings(timeouts=timeouts)
        return open_memory(embedder=embedder, settings=settings, on_event=events.append).acting_as(identity)

    return using


@pytest.fixture
def indexed(using, mine, learn):
    """Store a run, and give its record a vector."""

    async def indexed(task=REQUEST, embedder=None, **options):
        id = await learn(mine, task, **options)
        assert (await using(embedder or scripted()).index.add(id)).outcome == "Indexed"
        return id

    return indexed


@pytest.fixture
def index_class(memory):
    return type(vector_index_for(memory.store))


@pytest.fixture
def release():
    release = threading.Event()
    yield release
    release.set()


async def settled(mine):
    await mine._runtime.tasks.drain()


async def broken(*arguments):
    raise OSError("customer-17")


async def test_a_paraphrase_is_found_only_with_vectors_and_only_in_its_scope(using, indexed, mine):
    id = await indexed()
    stranger = Identity(principal="svc", scope=Scope("other", "support", "refunds"))
    by_words, found = await mine.recall(PARAPHRASE), await using(scripted()).recall(PARAPHRASE)

    assert (ids(by_words), by_words.fallback) == ([], "NotConfigured")
    assert (ids(found), found.fallback, found.lessons[0].shared_terms) == ([id], None, ())
    assert found.lessons[0].cosine == pytest.approx(1, abs=1e-3)
    assert ids(await using(scripted()).recall("book a flight to Lisbon")) == []
    assert ids(await using(scripted(), identity=stranger).recall(PARAPHRASE)) == []


async def test_a_run_embeds_its_request_once(using):
    mine = using(embedder := scripted())
    async with mine.run("triage", task=REQUEST) as run:
        run.record_call("refund", {}, result="ok")
        run.verdict(True)
    await settled(mine)

    assert asked(embedder) == [REQUEST]
    assert (await mine.index.add(run.stored.id)).outcome == "Skipped"
    assert ids(await mine.recall(PARAPHRASE)) == [run.stored.id]


async def test_a_request_is_embedded_redacted_and_again_if_redaction_changes_it(using):
    mine = using(embedder := scripted())
    token = "ghp_" + "a1B2" * 9
    async with mine.run("triage", task=f"{REQUEST}, try {token} or opensesame42") as run:
        run.record_call("login", {"password": "opensesame42"}, result="ok")
        run.verdict(True)
    await settled(mine)
    first, second = asked(embedder)

    assert token not in first
    assert second == (await mine.get(run.stored.id)).payload.task_summary
    assert "opensesame42" not in second


async def test_what_the_hosts_sanitizer_removes_never_reaches_the_embedder(open_memory, identity):
    embedder = scripted()
    async with open_memory(embedder=embedder, sanitizer=lambda text: text.replace("Ada", "NAME")) as memory:
        mine = memory.acting_as(identity)
        async with mine.run("triage", task="refund Ada") as run:
            run.verdict(True)
        await mine.recall("refund Ada")

    assert set(asked(embedder)) == {"refund NAME"}


async def test_adding_a_record_has_every_outcome(using, mine, learn, identity, index_class, monkeypatch):
    id, failed = await learn(mine, REQUEST), await learn(mine, "never sent", passed=False)
    index = using(embedder := scripted()).index
    outsider = replace(identity, authorization=Authorization.of("svc", Scope("other", "a", "b")))
    listing = index_class.indexable

    async def outdated(*arguments, **options):
        return [replace(each, revision=each.revision - 1) for each in await listing(*arguments, **options)]

    outcomes = [await using(answering(broken)).index.add(id)]
    for method, stand_in in (("write", broken), ("indexable", outdated)):
        with monkeypatch.context() as patch:
            patch.setattr(index_class, method, stand_in)
            outcomes.append(await index.add(id))
    outcomes += [await index.add(each) for each in (id, id, failed, uuid4())]
    outcomes.append(await using(embedder, identity=outsider).index.add(id))

    assert [each.outcome for each in outcomes] == [
        *("ProviderFailed", "IndexFailed", "Stale", "Indexed", "Skipped", "Ineligible", "Missing", "Denied")
    ]
    assert asked(embedder) == [REQUEST] * 3
    assert "customer-17" not in repr(outcomes)


async def test_a_failing_index_leaves_the_text_answer(using, indexed, index_class, monkeypatch):
    id = await indexed()
    monkeypatch.setattr(index_class, "nearest", broken)
    found = await using(scripted()).recall(REQUEST)

    assert (ids(found), found.fallback) == ([id], "VectorSearchFailed")


@pytest.mark.parametrize(
    "fault", ["hung", "raising", "blocking", "lazy", "short", "nan", "none", "words", "too many", "nameless"]
)
async def test_a_bad_embedder_costs_neither_the_record_nor_the_answer(using, learn, events, release, fault):
    async def hung(texts):
        await asyncio.Event().wait()

    embedder = answering(
        {
            "hung": hung,
            "raising": broken,
            "blocking": lambda texts: release.wait(30),
            "lazy": lambda texts: ([1.0] * 256 for _ in texts if release.wait(30)),
            "short": lambda texts: [[1.0]],
            "nan": lambda texts: [[math.nan] * 256],
            "none": lambda texts: None,
            "words": lambda texts: [["a"] * 256],
            "too many": lambda texts: [[1.0] * 256] * 2,
            "nameless": lambda texts: [[1.0] * 256],
        }[fault]
    )
    embedder.model_id = " " if fault == "nameless" else "scripted"
    mine = using(embedder, HASTY)
    id = await learn(mine, REQUEST)
    await settled(mine)
    found = await mine.recall(REQUEST)

    assert (ids(found), found.fallback) == ([id], "ProviderUnavailable")
    assert (await mine.get(id)).status == "Validated"
    assert [(each.operation, each.outcome) for each in events if each.failed] == [
        ("index", "ProviderFailed"),
        ("vector_search", "ProviderUnavailable"),
    ]
    assert "customer-17" not in repr(events)


@pytest.mark.parametrize("kind", ["async", "sync"])
async def test_calls_that_outlive_their_recall_are_capped(using, indexed, release, kind):
    id, calls, freed = await indexed(), [], asyncio.Event()

    def blocking(texts):
        calls.append(texts)
        release.wait(30)

    async def stubborn(texts):
        calls.append(texts)
        try:
            await freed.wait()
        except asyncio.CancelledError:
            await freed.wait()

    mine = using(answering(stubborn if kind == "async" else blocking), HASTY)
    answers = [ids(await mine.recall(REQUEST)) for _ in range(MAX_IN_FLIGHT + 4)]
    in_flight = len(calls)
    freed.set()

    assert answers == [[id]] * (MAX_IN_FLIGHT + 4)
    assert in_flight == MAX_IN_FLIGHT


async def test_first_recalls_that_overlap_share_one_scale(using, indexed):
    id, embedder = await indexed(), scripted()

    async def embed(texts):
        if len(texts) > 1:
            await using(scripted()).recall(PARAPHRASE)  # As long as the other recalls take to catch up.
        return await embedder.embed(texts)

    mine = using(answering(embed))
    found = await asyncio.gather(*(mine.recall(PARAPHRASE) for _ in range(3)))

    assert list(map(ids, found)) == [[id]] * 3
    assert embedder.calls.count(list(UNRELATED)) == 1


async def test_learning_the_scale_outlives_a_recall_that_gave_up(using, indexed):
    id, embedder = await indexed(), scripted()
    started, freed = asyncio.Event(), asyncio.Event()

    async def embed(texts):
        vectors = await embedder.embed(texts)
        if len(texts) > 1:
            started.set()
            await freed.wait()
        return vectors

    mine = using(answering(embed))
    first = asyncio.create_task(mine.recall(PARAPHRASE))
    await started.wait()
    first.cancel()
    await mine.get(id)
    freed.set()

    assert ids(await mine.recall(PARAPHRASE)) == [id]
    assert embedder.calls.count(list(UNRELATED)) == 1


async def test_a_rebuild_reports_progress_and_resumes(using, mine):
    await flood(mine, [f"refund {number}" for number in range(40)])
    index, seen = using(embedder := scripted()).index, []
    first = await index.rebuild(limit=35, progress=seen.append)
    rest = await index.rebuild(after=first.resume_after)

    assert [each.examined for each in seen] == [32, 35]
    assert (first.indexed, rest.examined, rest.indexed, rest.resume_after) == (35, 5, 5, None)
    assert (await index.rebuild()).skipped == len(asked(embedder)) == 40


async def test_a_rebuild_that_gave_up_resumes_with_what_failed(using, mine):
    await flood(mine, [f"refund {number}" for number in range(100)])
    stopped = await using(answering(broken)).index.rebuild()
    rest = await using(scripted()).index.rebuild(after=stopped.resume_after)

    assert (stopped.failed, stopped.reason, rest.indexed) == (96, "OSError", 100)


async def test_a_vector_of_the_contracts_summary_counts_as_current(using, memory, mine, learn, identity):
    record = await mine.get(await learn(mine, REQUEST))
    text = summary(record.task_id, record.payload.task_summary, record.payload.reflection.lesson)
    embedder = scripted()
    theirs = Embedding(
        id=record.id,
        revision=record.revision,
        model_id="scripted",
        content_hash=content_hash("scripted", text),
        vector=array("f", embedder.vector(text)),
    )
    access = Access(Authorization.of("svc", identity.scope), identity.scope)
    await vector_index_for(memory.store).write(access, [theirs])

    assert ((await using(embedder).index.rebuild()).skipped, embedder.calls) == (1, [])


@pytest.mark.parametrize(
    "copy", [lambda n: REQUEST, lambda n: f"refund {n} is stuck"], ids=["equal", "numbered"]
)
async def test_two_hundred_repeats_do_not_crowd_out_a_rare_lesson(using, indexed, copy):
    rare = await indexed(f"{REQUEST} abroad", tool="convert_currency")
    mine = using(scripted())
    await flood(mine, map(copy, range(200)))
    found = await mine.recall(PARAPHRASE)

    assert ids(found)[1:] == [rare]
    assert found.lessons[0].verified_runs == 200


@pytest.mark.parametrize(
    ("stored", "request_"), [("Rückerstattungen", "Rückerstattung"), ("退款卡在数据库锁上", "数据库锁")]
)
async def test_text_that_is_not_english_is_found(using, indexed, mine, stored, request_):
    id = await indexed(stored)

    assert ids(await using(scripted()).recall(request_)) == [id]
    assert (await mine.get(id)).payload.task_summary == stored


@pytest.mark.parametrize(
    ("model_id", "dimension", "fallback"),
    [
        ("next", 1536, "ModelMismatch"),
        ("next", 3072, "ModelMismatch"),
        ("scripted", 384, "DimensionMismatch"),
    ],
)
async def test_a_changed_model_is_reported_and_a_rebuild_repairs_it(
    using, indexed, events, model_id, dimension, fallback
):
    id = await indexed(embedder=scripted(dimension=1536))
    mine = using(scripted(model_id=model_id, dimension=dimension))
    before = await mine.recall(REQUEST)
    rebuilt = await mine.index.rebuild()
    after = await mine.recall(PARAPHRASE)

    assert (ids(before), before.fallback) == ([id], fallback)
    assert [each.outcome for each in events if each.failed] == [fallback]
    assert (rebuilt.indexed, ids(after), after.fallback) == (1, [id], None)
