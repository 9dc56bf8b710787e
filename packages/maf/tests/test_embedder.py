import pytest
from agent_framework import BaseEmbeddingClient, Embedding, GeneratedEmbeddings

from agentexperience.core import Identity, Memory, UsageError
from agentexperience.core.testing import ScriptedEmbedder
from agentexperience.maf import MafEmbedder


class Client(BaseEmbeddingClient):
    def __init__(self):
        super().__init__()
        self.model, self.options = ScriptedEmbedder({"refund": ["money back"]}), []

    async def get_embeddings(self, values, *, options=None):
        self.options.append(options)
        vectors = await self.model.embed(values)
        return GeneratedEmbeddings([Embedding(vector=each, model="served-2027") for each in vectors])


async def test_a_client_finds_a_paraphrase_and_gets_only_the_hosts_options():
    client = Client()
    embedder = MafEmbedder(client, model_id="small", dimension=256, options={"dimensions": 256})
    async with Memory(":memory:", embedder=embedder) as memory:
        mine = memory.acting_as(Identity.for_development("support"))
        async with mine.run("triage", task="refund") as run:
            run.record_call("pay", {}, result="ok")
            run.verdict(True)
        await mine.index.rebuild()
        found = await mine.recall("money back")

    assert [lesson.id for lesson in found.lessons] == [run.stored.id]
    assert all(options == {"dimensions": 256} for options in client.options)


@pytest.mark.parametrize(
    ("client", "model_id", "dimension", "named"),
    [(object(), "m", 8, "get_embeddings"), (Client(), " ", 8, "model_id"), (Client(), "m", "8", "dimension")],
)
def test_a_wrong_argument_is_named(client, model_id, dimension, named):
    with pytest.raises(UsageError, match=named):
        MafEmbedder(client, model_id=model_id, dimension=dimension)
