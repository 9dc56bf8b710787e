"""The holdout, usage and the run's model, on the real framework."""

from contextlib import asynccontextmanager

import pytest
from agent_framework import Agent, ContextProvider, InMemoryHistoryProvider, Message, chat_middleware

from agentexperience.core import Memory, UsageError, run_trial, tool_succeeded
from agentexperience.maf import in_trial, measured
from agentexperience.maf.invocation import current
from agentexperience.maf.testing import ScriptedClient, block_in, call, hints_in

UNRELATED = "Prepare the quarterly warehouse inventory spreadsheet for auditors visiting next Tuesday"


@asynccontextmanager
async def holding_out(world, rate):
    async with Memory(
        world.path, holdout=rate, settings=world.patient, on_event=world.events.append
    ) as memory:
        yield memory
    assert world.failures == []


async def counted(world, **options):
    found = await world.mine.benefit.estimate(**options)
    return [arm.runs + arm.pending for arm in (found.treatment, found.holdout)]


@pytest.mark.parametrize("related", [True, False], ids=["block", "hint"])
async def test_a_held_out_invocation_gets_no_block_and_no_hint(world, ask, related):
    await world.learn()
    async with holding_out(world, 1) as memory:
        agent = world.learner(world.fix(), memory=memory)
        await ask(agent, world.request if related else UNRELATED, session=agent.create_session())

    assert [(block_in(each), hints_in(each)) for each in agent.client.requests] == [("", [])] * 3
    assert await counted(world) == [0, 1]


async def test_a_keyed_conversation_keeps_one_arm(world, ask):
    await world.learn()
    given = []
    async with holding_out(world, 0.5) as memory:
        for ticket in range(20):
            agent = world.wire(world.bare(["Yes."] * 3), memory=memory, key=f"ticket-{ticket}")
            session = agent.create_session()
            for _ in range(3):
                await ask(agent, world.request, session=session)
            given.append([bool(block_in(each)) for each in agent.client.requests])

    assert await counted(world) == [given.count([True] * 3), given.count([False] * 3)]
    assert set(map(tuple, given)) == {(True,) * 3, (False,) * 3}


def watching(runs):
    @chat_middleware
    async def watch(context, call_next):
        runs.append(current().run)
        await call_next()

    return [watch]


@pytest.mark.parametrize(
    "usage",
    [{"total_token_count": 12, "input_token_count": 9}, {"input_token_count": 9, "output_token_count": 3}],
)
async def test_each_model_call_is_counted_once(world, ask, usage):
    runs = []
    agent = world.wire(Agent(ScriptedClient(world.fix(), usage=usage), middleware=watching(runs)))
    agent.default_options["tools"] = world.bare([]).default_options["tools"]
    await ask(agent, world.request)
    assert runs[0].tokens == 36


async def test_tokens_before_an_exception_count_and_a_childs_do_not(world, ask):
    runs, usage = [], {"total_token_count": 10}
    child = world.wire(Agent(ScriptedClient(["Hi."], usage=usage), name="child"))
    client = ScriptedClient([call("child", task="Greet"), KeyError()], usage=usage)
    with pytest.raises(KeyError):
        await ask(world.wire(Agent(client, tools=[child.as_tool()], middleware=watching(runs))), "Go")
    assert runs[0].tokens == 10


@pytest.mark.parametrize(
    ("served", "metadata", "stored"),
    [
        (" big-2027 ", {}, "big-2027"),
        ("m" * 255 + "😀", {}, "m" * 255),
        (" ", {}, "big"),
        ("big-2027", {"agentexperience.model": ""}, ""),
    ],
)
async def test_the_record_names_the_model_that_answered(world, ask, served, metadata, stored):
    agent = world.learner(world.fix(), metadata=metadata)
    agent.client.model = served
    await ask(agent, world.request, options={"model": "big"})
    [record] = await world.records()
    assert record.payload.environment.metadata["agentexperience.model"] == stored


async def test_a_run_without_a_reply_counts_under_the_same_model_as_the_rest(world):
    await world.learn()
    async with holding_out(world, 1) as memory:
        agent = world.learner([*world.fix(), KeyError()], memory=memory)
        agent.client.model = "big-2027"
        await agent.run(world.request)
        with pytest.raises(KeyError):
            await agent.run(world.request)
    models = (await world.mine.benefit.estimate(by_model=True)).models
    assert [(each.model, each.holdout.runs) for each in models] == [("big-2027", 2)]


def look() -> str:
    return "fine"


class Notes(ContextProvider):
    """Adds what it is told to, and counts its hooks in its own state."""

    def __init__(self, *adds):
        super().__init__("notes")
        self.adds = adds

    async def before_run(self, *, agent, session, context, state):
        state["before"] = state.get("before", 0) + 1
        context.extend_instructions(self.source_id, "Drain it." if "instruction" in self.adds else [])
        if "message" in self.adds:
            context.extend_messages(self, [Message("user", ["A note."])])
        if "tool" in self.adds:
            context.extend_tools(self.source_id, [look])
        if "edit" in self.adds:
            context.input_messages[0].contents[0].text += " Hurry."
            context.context_messages.get("in_memory", []).clear()
        if "fault" in self.adds:
            raise KeyError

    async def after_run(self, *, agent, session, context, state):
        state["after"] = state.get("after", 0) + 1


async def converse(world, ask, providers, **options):
    """Return all that the model is sent in two turns, and the provider's state."""
    agent = world.wire(world.bare(["One.", "Two."], context_providers=providers), **options)
    session = agent.create_session()
    for said in ("Hello", "Again"):
        await ask(agent, said, session=session)
    sent = [
        ([m.text for m in messages], options.get("instructions"), [tool.name for tool in options["tools"]])
        for messages, options in zip(agent.client.requests, agent.client.request_options, strict=True)
    ]
    return sent, session.state.get("notes")


@pytest.mark.parametrize("adds", [["instruction"], ["message"], ["tool"], ["message", "edit"]], ids="+".join)
@pytest.mark.parametrize(("rate", "arms"), [(0, [0, 0]), (1e-12, [2, 0]), (1, [0, 2])])
async def test_the_model_sees_all_of_a_measured_provider_or_none(world, ask, adds, rate, arms):
    plain, _ = await converse(world, ask, [] if rate == 1 else [Notes(*adds)])
    async with holding_out(world, rate) as memory:
        seen = await converse(world, ask, [measured(Notes(*adds), key="notes")], memory=memory)

    assert seen == (plain, {"before": 2, "after": 2})
    assert await counted(world, provider="notes") == arms


async def test_a_provider_that_adds_nothing_or_raises_or_has_no_run_takes_no_part(world, ask):
    async with holding_out(world, 1) as memory:
        await converse(world, ask, [measured(Notes(), key="notes")], memory=memory)
        with pytest.raises(KeyError):
            await converse(world, ask, [measured(Notes("message", "fault"), key="notes")], memory=memory)
        providers = [measured(Notes("message"), key="notes")]
        sent, _ = await converse(world, ask, providers, memory=memory, identity=lambda: None)

    assert sent[0][0] == ["A note.", "Hello"]
    assert await counted(world, provider="notes") == [0, 0]


async def test_a_keyed_conversation_keeps_one_arm_for_a_provider(world, ask):
    given = []
    async with holding_out(world, 0.5) as memory:
        for ticket in range(20):
            providers = [measured(Notes("message"), key="notes")]
            sent, _ = await converse(world, ask, providers, memory=memory, key=f"ticket-{ticket}")
            given.append(tuple("A note." in texts for texts, _, _ in sent))

    assert set(given) == {(True, True), (False, False)}
    assert await counted(world, provider="notes") == [given.count((True, True)), given.count((False, False))]


@pytest.mark.parametrize(
    ("provider", "key", "named"),
    [
        (Notes(), "my notes", "key"),
        (object(), "a", "ContextProvider"),
        (InMemoryHistoryProvider(), "a", "history"),
    ],
)
def test_what_cannot_be_measured_is_refused(provider, key, named):
    with pytest.raises(UsageError, match=named):
        measured(provider, key=key)


async def test_a_trial_leaves_a_wired_agent_and_its_memory_alone(world):
    def model(messages):
        results = sum(message.role == "tool" for message in messages)
        return world.fix()[results + bool(block_in(messages))]

    agent = world.learner(model)
    parts = [*agent.middleware, *agent.context_providers]
    result = await run_trial([world.request] * 4, in_trial(agent), verify=tool_succeeded("release_lock"))

    assert [(run.verified, run.failed_calls, run.got_lesson) for run in result.with_memory] == [
        (True, 0, True)
    ] * 2
    assert [(run.failed_calls, run.got_lesson) for run in result.without_memory] == [(1, False)] * 2
    assert (await world.records(), world.events) == ([], [])
    assert [*agent.middleware, *agent.context_providers] == parts


def test_a_trial_refuses_what_is_no_agent():
    with pytest.raises(UsageError, match="Agent"):
        in_trial(ScriptedClient([]))
