import asyncio
import gc
import json
import random
import re
import subprocess
import sys
from pathlib import Path
from uuid import UUID

import pytest
from click.testing import CliRunner

from agentexperience.cli import main
from agentexperience.cli.app import COMMANDS
from agentexperience.core import BenefitPolicy, Identity, Memory, Scope, Settings
from agentexperience.sqlite.trials import SqliteTrials

REQUEST = "Release the stuck lock on the refunds ticket"
TOOLS = [{"name": "release_lock", "input_schema": {"properties": {"strategy": {"enum": ["force", "drain"]}}}}]


def logged(request=REQUEST, **fields):
    messages = [{"role": "user", "content": request}]
    for strategy, result in (("force", "Error: held by customer-17"), ("drain", "released")):
        function = {"name": "release_lock", "arguments": json.dumps({"strategy": strategy})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": "call_1", "function": function}]},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
        ]
    return {"messages": messages, "verified": True, **fields}


def run(*arguments, entries=None, **settings):
    text = None if entries is None else "\n".join(map(json.dumps, entries))
    return CliRunner().invoke(main, arguments, input=text, catch_exceptions=False, **settings)


def listed(*arguments, **settings):
    return json.loads(run(*arguments, "--json", **settings).stdout)["items"]


@pytest.mark.parametrize("source", ["option", "entry"])
def test_an_imported_fix_is_recalled_with_its_declared_value(source):
    Path("tools.json").write_text(json.dumps(TOOLS))
    if source == "option":
        imported = run("import", "--tools", "tools.json", entries=[logged()])
    else:
        imported = run("import", "-", entries=[logged(tools=TOOLS)])
    block = run("recall", REQUEST).stdout

    assert (imported.exit_code, imported.stdout) == (
        0,
        "Read 1 entry: 1 stored (1 validated, 0 quarantined).\n",
    )
    assert 'Fix: release_lock(strategy="drain")' in block
    assert "customer-17" not in block
    assert "customer-17" in run("recall", REQUEST, "--detail", "full").stdout


def test_bad_entries_are_named_while_the_rest_import():
    lines = [
        json.dumps(logged()),
        "",
        "{oops",
        json.dumps(logged(verified=0.5)),
        json.dumps(logged(verified=0)),
    ]
    Path("runs.jsonl").write_text("\n".join(lines))
    result = run("import", "runs.jsonl")

    assert result.exit_code == 1
    assert result.stdout == "Read 4 entries: 2 stored (1 validated, 1 quarantined), 2 bad.\n"
    assert [line[:38] for line in result.stderr.splitlines()] == [
        "Bad entry 2 (line 3): it is not valid ",
        "Bad entry 3 (line 4): the verdict fiel",
    ]


def test_a_run_without_a_verdict_is_counted_and_never_stored():
    result = run("import", "--json", entries=[logged(verified=None), logged()["messages"]])

    assert json.loads(result.stdout)["no_verdict"] == 2
    assert "--verified FIELD" in result.stderr
    assert listed("lessons") == []


def test_a_missing_messages_field_names_the_likely_one():
    result = run("import", entries=[{"traj": logged()["messages"]}])

    assert "'traj'" in result.stderr
    assert "--messages FIELD" in result.stderr


def test_a_repeated_run_is_stored_once():
    assert "1 stored (1 validated, 0 quarantined), 1 already" in run("import", entries=[logged()] * 2).stdout
    assert "0 stored" in run("import", entries=[logged()]).stdout
    assert len(listed("lessons")) == 1


def test_a_call_with_no_result_is_stored_as_failed():
    entry = logged()
    entry["messages"].pop()
    run("import", entries=[entry])
    record = json.loads(run("show", listed("lessons")[0]["id"], "--json").stdout)["record"]

    assert [call["error"] is not None for call in record["payload"]["attempts"][0]["toolCalls"]] == [
        True,
        True,
    ]


def test_options_count_after_the_command_then_before_it_then_from_the_environment():
    run("import", "--db", "a.db", "--scope", "acme/app/one", "--user", "ann", entries=[logged()])
    env = {
        "AGENTEXPERIENCE_DB": "a.db",
        "AGENTEXPERIENCE_SCOPE": "acme/app/two",
        "AGENTEXPERIENCE_USER": "ann",
    }

    assert listed("lessons", env=env) == []
    assert len(listed("--scope", "acme/app/one", "lessons", env=env)) == 1
    assert len(listed("--scope", "x/y/z", "lessons", "--scope", "acme/app/one", env=env)) == 1


@pytest.mark.parametrize("command", [["lessons"], ["recall", REQUEST], ["show", "0" * 32]])
def test_reading_creates_no_database_and_names_an_empty_scope(command):
    missing = run(*command)

    assert (missing.exit_code, missing.stderr.count("\n"), list(Path().iterdir())) == (1, 1, [])
    assert "agentexperience.db" in missing.stderr

    run("import", entries=[logged()])
    empty = run(*command, "--scope", "acme/app/one", "--team", "blue")

    assert empty.stdout == ""
    assert "scope acme/app/one (team blue)" in empty.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["import", "absent.json"], "absent.json: No such file"),
        (["import", "--tools", "junk.db"], "--tools junk.db: "),
        (["lessons", "--db", "junk.db"], "database"),
        (["lessons", "--scope", "acme/app"], "TENANT/APP/PROJECT"),
        (["show", "17"], "not a valid UUID"),
        (["recall", " "], "blank"),
    ],
)
def test_a_failure_is_one_line(arguments, cause):
    Path("junk.db").write_text("some notes " * 100)
    result = run(*arguments)

    assert result.exit_code != 0
    assert re.fullmatch(f"Error: .*{cause}.*\n", result.stderr)
    assert not Path("agentexperience.db").exists()


def test_outside_development_a_scope_is_required():
    result = run("import", entries=[logged()], env={"AGENTEXPERIENCE_ENVIRONMENT": "Production"})

    assert result.exit_code == 2
    assert "pass --scope" in result.stderr


def test_stored_text_cannot_control_the_terminal():
    hostile = "[red]a\x1b[2J\x9b\x07\u202e\rb\nzz"
    entry = logged(f"{REQUEST} {hostile}", kind=hostile)
    entry["messages"][2]["content"] += hostile
    run("import", "--task-id", "kind", entries=[entry])
    (lesson,) = listed("lessons")

    assert lesson["task_id"] == hostile
    for command in (["lessons"], ["show", lesson["id"]], ["recall", REQUEST, "--explain"]):
        for form in ([], ["--json"]):
            output = run(*command, *form, "--detail", "full", color=True).output
            assert "[red]a" in output
            assert output.replace("\n", "").isprintable()
            assert "\nzz" not in output


@pytest.mark.parametrize("form", [[], ["--json"]])
@pytest.mark.parametrize("name", ["revoke", "supersede", "reinforce", "contest", "mark-stale"])
def test_a_change_is_on_record_once_and_its_reason_never_controls_the_terminal(name, form):
    hostile = "why\x1b[2J\x07\x9b\u202e\r\nzz"
    scope = ["--scope", "a/b/c", "--team", hostile]
    run("import", "--task-id", "kind", *scope, entries=[logged(kind=hostile), logged("Other", kind="k")])
    (id,) = (each["id"] for each in listed("lessons", "--task", hostile, *scope))
    other = [each["id"] for each in listed("lessons", "--task", "k", *scope) if name == "supersede"]
    change = [name, id, *other, "--reason", hostile]
    commands = [change, change, ["history", id], ["show", id], ["lessons", "--all"], ["history", "1" * 32]]

    results = [run(*command, *form, *scope, color=True) for command in commands]

    assert [result.exit_code for result in results] == [0, 1, 0, 0, 0, 1]
    assert "is unchanged" in results[1].stderr
    assert all("why\\u001b" in result.stdout for result in results[2:5])
    for result in results:
        assert result.output.replace("\n", "").isprintable()
        assert "\nzz" not in result.output


def test_show_gives_the_evidence_and_escapes_who_gave_it():
    async def rate():
        async with Memory("agentexperience.db") as memory:
            mine = memory.acting_as(Identity(principal="ada\x1b[2J", scope=Scope("a", "b", "c")))
            async with mine.run("triage", task=REQUEST) as helped:
                helped.record_call("release_lock", {}, result="ok")
                helped.verdict(True)
            await mine.feedback.rate(helped.id, helpful=True)

    run("import", "--scope", "a/b/c", entries=[logged()])
    show = ("show", listed("lessons", "--scope", "a/b/c")[0]["id"], "--scope", "a/b/c")
    asyncio.run(rate())

    assert re.search(r"Supporting +Human +yes +\S+ +ada\\u001b\[2J\n", run(*show).stdout)
    assert json.loads(run(*show, "--json").stdout)["confidence"]["confidence"] == 3 / 4


def test_revoke_says_what_it_took_and_what_it_left():
    run("import", entries=[logged(REQUEST + "!" * n) for n in range(3)])
    id = listed("lessons")[0]["id"]
    run("import", entries=[logged("Free the payroll ledger")])
    revoke = ("revoke", id, "--reason", "wrong")

    assert run(*revoke, "--only").stdout.endswith("is now Revoked. Any copies can still be recalled.\n")
    assert "2 copies. 1 other record with the same steps" in run(*revoke).stdout
    assert "Revoked with it: 1 other record." in run(*revoke, "--same-steps").stdout
    assert listed("lessons", "--eligible") == []
    assert "no: status Revoked is never retrieved" in run("show", id).stdout
    assert "--reason must be text that is not blank" in run("contest", id, "--reason", " ").stderr


def test_lessons_pages_past_any_number_of_ineligible_records():
    run("import", entries=[logged(f"Old {n}") for n in range(3)])
    run("import", entries=[logged(f"New {n}", verified=False) for n in range(510)])

    first = json.loads(run("lessons", "--eligible", "--limit", "2", "--json").stdout)
    lines = run("lessons", "--all").stdout.splitlines()

    assert (len(first["items"]), len(listed("lessons", "--eligible", "--after", first["next"]))) == (2, 1)
    assert len(lines) == len(set(lines)) == 514
    assert len(run("lessons", "--all", "--json").stdout.splitlines()) == 513
    assert "cursor" in run("lessons", "--after", "f" * 48).stderr


def test_explain_shows_the_terms_of_each_score():
    run("import", entries=[logged()])
    (lesson,) = json.loads(run("recall", REQUEST, "--json").stdout)["lessons"]
    output = run("recall", REQUEST, "--explain").stdout

    assert f"Record 1: {lesson['id']}, task imported, score {lesson['score']:.3f}" in output
    assert re.findall(r"^  (\w+) .* × ", output, re.M) == [term["kind"] for term in lesson["components"]]


def test_lessons_are_filtered_by_status_and_eligibility():
    run("import", entries=[logged(), logged(verified=False)])

    assert [lesson["status"] for lesson in listed("lessons", "--status", "quarantined")] == ["Quarantined"]
    assert [lesson["status"] for lesson in listed("lessons", "--eligible")] == ["Validated"]
    assert "--after" in run("lessons", "--limit", "1").stderr


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_the_shared_options(name):
    assert "--scope TENANT/APP/PROJECT" in run(name, "--help").stdout


def test_help_imports_neither_rich_nor_core_nor_a_store():
    script = "import sys; from agentexperience.cli import main; main(['--help'], standalone_mode=False)"
    output = subprocess.check_output([sys.executable, "-c", f"{script}; print(*sys.modules)"], text=True)

    assert "recall" in output
    assert not {"rich", "sqlite3", "agentexperience.core"} & set(output.splitlines()[-1].split())


def test_the_airline_runs_import_once_and_recall_no_identifier(fixtures):
    path = fixtures / "data" / "tau-airline-runs.json"
    command = ("import", str(path), "--messages", "traj", "--verified", "reward")

    assert run(*command).stdout == "Read 100 entries: 100 stored (49 validated, 51 quarantined).\n"
    assert (
        run(*command).stdout
        == "Read 100 entries: 0 stored (0 validated, 0 quarantined), 100 already stored.\n"
    )

    passed = [entry for entry in json.loads(path.read_bytes()) if entry["reward"]]
    blocks = "".join(run("recall", entry["traj"][1]["content"]).stdout for entry in passed[:10])

    assert "--- RECORD 1" in blocks
    assert not re.search(r"[a-z]_\d{4}|\b(?=[A-Z]*\d)[A-Z\d]{6}\b", blocks)


def test_a_label_names_a_failure_in_a_safe_lesson():
    run(
        "import",
        "--error-label",
        "Other=^nothing",
        "--error-label",
        "LockHeld=^Error: held",
        entries=[logged()],
    )

    assert "Failed: release_lock → LockHeld\n" in run("recall", REQUEST).stdout
    assert '→ LockHeld "Error: held by customer-17"' in run("recall", REQUEST, "--detail", "full").stdout
    assert "only to new runs" in run("import", "--error-label", "Held=held", entries=[logged()]).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["import", "--error-label", "Held"], "LABEL=PATTERN"),
        (["import", "--error-label", "Held=("], "not a regular expression"),
        (["import", "--error-label", "=held"], "short name"),
        (["--bogus"], "No such option"),
    ],
)
def test_a_wrong_option_is_one_line_and_creates_nothing(arguments, cause):
    result = run(*arguments, entries=[logged()])

    assert (result.exit_code, result.stderr.count("\n"), list(Path().iterdir())) == (2, 1, [])
    assert cause in result.stderr


def test_an_ignored_tool_is_left_out_of_the_lesson():
    entry = logged()
    entry["messages"] += [
        {"role": "assistant", "tool_calls": [{"id": "t", "function": {"name": "think", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "t", "content": "noted"},
    ]
    run("import", entries=[entry])

    assert "Steps: release_lock ×2, think\n" in run("recall", REQUEST).stdout
    assert "Steps: release_lock ×2\n" in run("--ignore-tool", "think", "recall", REQUEST).stdout


def test_an_import_says_what_capture_adjusted():
    entries = [logged(f"Release lock {number} with password=hunter2hunter2") for number in range(3)]
    for entry in entries:
        entry["messages"][-1]["content"] = "released with password=swordfish99"

    assert run("import", entries=[*entries, logged()]).stderr == "In 3 runs read, a secret was redacted.\n"


def test_neighbouring_entries_with_one_fault_share_a_line():
    result = run("import", entries=[logged(), *[logged(verified=0.5)] * 3, logged(), logged(verified=0.5)])

    assert [line.partition(":")[0] for line in result.stderr.splitlines()] == [
        "Bad entries 2 to 4 (from line 2)",
        "Bad entry 6 (line 6)",
    ]


@pytest.mark.parametrize(
    ("entries", "status"), [([], 1), ([logged(verified=None)], 1), ([logged(verified=None), logged()], 0)]
)
def test_an_import_fails_when_no_entry_has_a_verdict(entries, status):
    result = run("import", entries=entries)

    assert (result.exit_code, result.stderr.count("\n")) == (status, 1)


def test_copy_moves_an_import_to_postgresql_once(database, tmp_path):
    entry = {"verified": True, "messages": [{"role": "user", "content": "Release the stuck lock"}]}
    source = ["--db", str(tmp_path / "source.db")]
    CliRunner().invoke(main, ["import", *source], input=json.dumps(entry))

    copies = [CliRunner().invoke(main, ["copy", *source, "--to", database.app_url]).stdout for _ in range(2)]

    assert copies == [f"Records of 1 scope: {new} copied, {1 - new} there already.\n" for new in (1, 0)]
    assert "RECORD 1" in CliRunner().invoke(main, ["recall", "stuck lock", "--db", database.app_url]).stdout


def test_benefit_and_export_tell_what_the_holdout_measured():
    async def measure():
        async with Memory("agentexperience.db", holdout=0.5) as memory:
            mine = memory.acting_as(Identity.for_development("default"))
            for _ in range(120):
                async with mine.run("triage", task=REQUEST) as attempt:
                    attempt.set_model("small\x1b[2J")
                    attempt.record_call("release_lock", {}, result="released")
                    attempt.verdict(attempt.arm != "Holdout")

    run("import", entries=[logged("Something else entirely")])
    before = run("benefit").stdout
    asyncio.run(measure())
    said = run("benefit", "--by-model").stdout

    assert before.startswith("No run has taken part yet.")
    assert said.startswith("Memory helps.\nGiven it, the share of runs that verified differed by +100 points")
    assert "Model small\\u001b[2J:" in said
    assert "the blocks that it was in" in said
    assert json.loads(run("benefit", "--json").stdout)["verdict"] == "Helps"
    assert run("export", "out.md").stdout == "Wrote 1 lesson to out.md: 1 added, 0 updated, 0 removed.\n"
    assert run("export", "none/out.md").stderr == "Error: none/out.md: No such file or directory\n"


def test_a_recall_goes_by_the_stored_verdicts_and_sums_no_holdout(monkeypatch):
    async def measure():
        ids = random.Random(7)
        idle = Settings(benefit=BenefitPolicy(enabled=False))
        async with Memory("agentexperience.db", holdout=0.5, settings=idle) as memory:
            mine = memory.acting_as(Identity.for_development("default"))
            for _ in range(120):
                async with mine.run("triage", task=REQUEST, run_id=UUID(int=ids.getrandbits(128))) as attempt:
                    attempt.verdict(not attempt.block)
        async with Memory("agentexperience.db", holdout=0.5) as memory:
            await memory.acting_as(mine.identity).benefit.estimate()

    async def tallies(*_, **__):
        sums.append("begun")

    run("import", entries=[logged()])
    asyncio.run(measure())
    sums = []
    monkeypatch.setattr(SqliteTrials, "tallies", tallies)
    found = json.loads(run("recall", REQUEST, "--json").stdout)

    assert "release_lock" not in found["block"]
    assert "MeasuredHarmful" in {each["reason"] for each in found["omitted"]}
    assert sums == []


def test_a_mistyped_command_is_answered_with_the_likely_one():
    assert run("histroy").stderr == "Error: No such command 'histroy'. Did you mean 'history'?\n"


def test_the_ring_in_the_environment_signs_an_import_and_checks_a_recall():
    ours, theirs = ({"AGENTEXPERIENCE_SIGNING_KEYS": f"k1:{letter * 44}"} for letter in "AB")
    run("import", entries=[logged()], env=ours)
    [item] = listed("lessons", env=theirs)
    refused = run("recall", REQUEST, env=theirs)

    assert "Fix: release_lock" in run("recall", REQUEST, env=ours).stdout
    assert "release_lock" not in refused.stdout
    assert "does not match its signature" in refused.stderr
    assert "none confirms this record's content" in run("show", item["id"], env=theirs).stdout


def test_search_failures_explanations_and_marks_come_from_the_same_structs():
    run("import", entries=[logged(), logged("Find a lost parcel", verified=False)])
    [lesson] = listed("lessons", "--search", "stuck refund")
    [failure] = listed("failures")
    [chosen] = json.loads(run("recall", REQUEST, "--explain", "--json").stdout)["lessons"]

    assert (failure["tool"], failure["runs"], failure["fix"]) == ("release_lock", 2, lesson["id"])
    assert run("failures").stdout.splitlines()[1].split()[:5] == ["release_lock", "error", "2", "2", "2"]
    assert f"Chosen because {chosen['why']}." in run("recall", REQUEST, "--explain").stdout
    assert "[fixed by 2]" in run("show", lesson["id"], "--detail", "full").stdout


@pytest.mark.parametrize("text", [json.dumps(logged()), "not JSON"])
def test_an_import_leaves_the_garbage_collector_running(text):
    Path("runs.jsonl").write_text(text)
    run("import", "runs.jsonl")

    assert (gc.isenabled(), gc.get_freeze_count()) == (True, 0)
