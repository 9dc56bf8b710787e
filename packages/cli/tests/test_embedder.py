import json

import pytest
from click.testing import CliRunner

from agentexperience.cli import main
from agentexperience.core.testing import ScriptedEmbedder


def run(*arguments, requests=(), **settings):
    entries = (json.dumps({"verified": True, "messages": [{"role": "user", "content": r}]}) for r in requests)
    return CliRunner().invoke(main, arguments, input="\n".join(entries), catch_exceptions=False, **settings)


@pytest.fixture(autouse=True)
def embedder(monkeypatch):
    embedder = ScriptedEmbedder({"refund": ["money back"]})
    monkeypatch.setattr("agentexperience.vectors.LocalEmbedder", lambda: embedder)
    return embedder


def test_an_import_with_the_embedder_is_recalled_by_meaning():
    run("--embedder", "local", "import", requests=["refund"])
    output = run("recall", "money back", "--explain", env={"AGENTEXPERIENCE_EMBEDDER": "LOCAL"}).stdout

    assert "the requests share no term; the cosine of their vectors is 1.000" in output
    assert "words alone" not in output


def test_explain_words_each_choice_and_each_near_miss():
    run("import", requests=["refund stuck lock", "refund stuck lock 2", "refund invoice address typo today"])
    output = run("recall", "refund stuck lock", "--explain").stdout

    assert "Chosen because its relevance of 1.000 reaches the bar" in output
    assert "the least relevance that any lesson needs" in output
    assert "Matched by words alone, because no embedder is set." in output


def test_reindex_resumes_and_then_has_nothing_to_do():
    run("import", requests=["refund", "invoice", "address"])
    first = run("reindex", "--embedder", "local", "--limit", "2", "--json")
    rest = run("reindex", "--embedder", "local", "--after", first.stderr.split()[-1])
    again = run("reindex", "--embedder", "local")

    assert json.loads(first.stdout)["indexed"] == 2
    assert (rest.exit_code, rest.stdout) == (0, "Examined 1 record: 1 indexed, 0 skipped, 0 failed.\n")
    assert again.stdout == "Examined 3 records: 0 indexed, 3 skipped, 0 failed.\n"


def test_a_failing_embedder_costs_an_import_nothing_and_fails_reindex(embedder):
    embedder.vector = lambda text: [1.0]
    imported = run("import", "--embedder", "local", requests=["refund"])
    result = run("reindex", "--embedder", "local")

    assert imported.exit_code == 0
    assert "Stored without a vector: 1 run" in imported.stderr
    assert (result.exit_code, result.stdout) == (1, "Examined 1 record: 0 indexed, 0 skipped, 1 failed.\n")
    assert "gave 1 components" in result.stderr


def test_reindex_asks_for_an_embedder_and_migrate_takes_one():
    assert "--embedder local" in run("reindex").stderr
    assert run("migrate", "--embedder", "local").exit_code == 0


@pytest.mark.pgvector
def test_migrate_prepares_postgresql_for_the_embedders_width(database, embedder):
    sql = run("migrate", "--db", database.owner_url, "--embedder", "local", "--print-sql").stdout
    migrated = run("migrate", "--db", database.owner_url, "--embedder", "local")

    assert "hnsw" in sql.lower()
    assert str(embedder.dimension) in sql
    assert (migrated.exit_code, embedder.calls) == (0, [])
