"""One `bash` tool, split into the host's names."""

import asyncio
import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agentexperience.core import (
    CatchAll,
    Identity,
    Memory,
    ToolSpec,
    UsageError,
    error_labels,
    import_runs,
    tool_succeeded,
)

NAMES = ["pytest", "pip", "git", "grep"]
BASH = CatchAll("bash", names=NAMES)
ME = Identity.for_development("coding")
REQUEST = "Make the billing tests pass"
PYTHON = shlex.quote(sys.executable)


def ended(code, output=""):
    return {"exit_code": code, "output": output}


def play(*calls, verify="pytest", tools=(), tool="bash", keyed=False, **options):
    """Return the status and the lesson of a run of (command, result) pairs."""

    async def go():
        async with Memory(":memory:", **{"catch_all": [BASH]} | options) as memory:
            mine = memory.acting_as(ME)
            for turn in [[call] for call in calls] if keyed else [calls]:
                key = "k" if keyed else None
                async with mine.run(
                    "fix", task=REQUEST, verify=tool_succeeded(verify), tools=tools, key=key
                ) as run:
                    for command, result in turn:
                        run.record_call(tool, {"command": command}, result=result)
            return run.stored and run.stored.status, (await mine.recall(REQUEST)).block

    return asyncio.run(go())


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("cd x && FOO=1 python -m pytest -q 2>&1 | tail", "bash:pytest"),
        ("uv run --with pip pytest", "bash:pytest"),
        ("sudo -u git timeout 5 env A='b c' python3.12 -W error -m pytest", "bash:pytest"),
        ("/usr/bin/git status", "bash:git"),
        (["git", "commit", "-m", "x; pytest"], "bash:git"),
        (["bash", "-lc", "(cd x; pytest)"], "bash:pytest"),
        ("pip3 install pytest", "bash:pip"),
        ("uv pip install pytest", "bash:pip"),
        ("pip install x &&\r\n  pytest\r\n", "bash:pip+pytest"),
        ("out=$(pytest -q)", "bash:pytest"),
        ("cat > t.sh <<'EOF'\npytest\nit's\nEOF\ngit add t.sh", "bash:git"),
        *[
            (command, "bash")
            for command in (
                *("echo pytest", "cat pytest.ini", "echo 'a; pytest'", "ls # ; pytest", "> pytest ls"),
                *("command -v pytest", "pytest --version", "python x.py -m pytest", "echo 'a && pytest", 7),
            )
        ],
    ],
)
def test_a_call_is_named_for_what_a_shell_would_run(command, name):
    assert BASH.named({"command": command}, pytest.fail) == name


@pytest.mark.parametrize(
    ("command", "result", "status"),
    [
        ("pytest && git commit", ended(0), "Validated"),
        ("pytest && git commit", ended(1, "1 failed"), "Quarantined"),
        ("pytest && git commit", ended(1, "3 passed\nnothing to commit"), None),
        ("pytest; git status", ended(0, "1 failed, 2 passed"), "Quarantined"),
        ("pytest | tail", ended(0, "3 passed in 0.1s"), "Validated"),
        ("pytest | tail", ended(0, "No module named pytest"), None),
        ("pytest >log || true", ended(0), None),
        ("true || pytest", ended(0), None),
        ("pytest &", ended(0), None),
        ("! pytest", ended(0), None),
        ("git push", ended(1), "Validated"),
    ],
)
@pytest.mark.parametrize("verify", ["pytest", "bash:pytest"])
def test_a_verdict_is_the_named_programs_own(command, result, status, verify):
    assert play(("pytest", ended(0)), (command, result), verify=verify)[0] == status


def test_the_tools_own_name_means_its_last_call():
    assert play(("pytest", ended(0)), ("git push", ended(1)), verify="bash")[0] == "Quarantined"


def test_another_tools_colon_is_part_of_its_name():
    assert play(("x", "ok"), tool="docs:pytest")[0] is None


FIXED = (("pytest MARKER", ended(2, "MARKER")), ("pip install MARKER", ended(0)), ("pytest MARKER", ended(0)))


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("tools", [(), [ToolSpec("bash", {"command": ()})]])
def test_names_drive_the_fix_and_safe_shows_nothing_else(tools, keyed):
    block = play(*FIXED, tools=tools, keyed=keyed)[1]
    assert "Failed: bash:pytest → exit 2\nFix: bash:pip, bash:pytest\n" in block
    assert "MARKER" not in block


def test_a_line_of_several_programs_can_be_the_fix():
    block = play(("pytest", ended(2)), ("pip install x && pytest", ended(0)))[1]
    assert "Fix: bash:pip+pytest(command changed)" in block


def test_names_inherit_the_tools_settings():
    labels = [error_labels({"MARKER": "MissingError"}, "bash")]
    block = play(*FIXED, classifiers=labels, keep_arguments={"bash": ["command"]})[1]
    assert 'Failed: bash:pytest(command="pytest MARKER") → MissingError' in block
    assert "bash:pip" not in play(*FIXED, ignore_tools=["bash:pip"])[1]
    assert "bash:" not in play(*FIXED, ignore_tools=["bash"])[1]


def test_a_name_outside_the_set_is_ignored():
    named = CatchAll("bash", names=NAMES, name=lambda command: command.split()[-1])
    block = play(("run MARKER", ended(0)), ("run pytest", ended(0)), catch_all=[named])[1]
    assert "Steps: bash, bash:pytest\n" in block


def test_the_host_decides_what_is_a_failure():
    def failed(name, result):
        return {"grep": False, "git": "TimeoutError"}.get(name)

    calls = ("grep x y", ended(1)), ("git pull", ended(0)), ("pytest", ended(0))
    block = play(*calls, catch_all=[CatchAll("bash", names=NAMES, failed=failed)])[1]
    assert [line for line in block.splitlines() if "→" in line] == ["Failed: bash:git → TimeoutError"]


def test_raising_callbacks_are_reported_and_the_defaults_decide():
    events = []
    broken = CatchAll("bash", names=NAMES, name=lambda _: 1 / 0, failed=lambda *_: 1 / 0)
    assert play(*FIXED, catch_all=[broken], on_event=events.append) == play(*FIXED)
    assert "ZeroDivisionError" in repr(events)


def test_a_resumed_call_is_not_named_again():
    async def go():
        answers = iter([None, "pytest", "git", "git"])
        named = CatchAll("bash", names=NAMES, name=lambda _: next(answers))
        async with Memory(":memory:", catch_all=[named]) as memory:
            first, second = (memory.acting_as(ME).run("fix", task=REQUEST) for _ in range(2))
            for _ in range(2):
                first.record_call("bash", {"command": "x"}, result="ok")
            second.resume(first.pause())
            return [call["tool"] for call in second.pause()["calls"]]

    assert asyncio.run(go()) == ["bash", "bash:pytest"]


@pytest.mark.parametrize("options", [{"names": "pytest"}, {"names": ["a b"]}, {"failed": asyncio.sleep}])
def test_bad_options_are_refused(options):
    with pytest.raises(UsageError):
        CatchAll("bash", **options)


def test_a_long_command_is_cut_around_its_change():
    command = "pytest " + "tests/unit/test_a.py " * 20 + "--db={} " + "tests/slow/test_b.py " * 20
    block = play((command.format("pg"), ended(1)), (command.format("lite"), ended(0)), detail="full")[1]
    failed, fix = (line for line in block.splitlines() if line.startswith(("Failed", "Fix")))
    assert "--db=pg" in failed
    assert "--db=lite" in fix


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (f"{PYTHON} -m pytest -q test_import.py", "ModuleNotFoundError: No module named 'absent'"),
        (f"{PYTHON} -m pytest test_sum.py | tail -20", "assert (1 + 1) == 3"),
        (f"{PYTHON} chained.py", "ValueError: no port is set"),
        ("git --git-dir=absent status", "fatal: not a git repository: 'absent'"),
    ],
)
def test_full_quotes_the_cause_in_real_output(command, line, tmp_path):
    (tmp_path / "test_import.py").write_text("import absent")
    (tmp_path / "test_sum.py").write_text("def test_sum():\n    assert 1 + 1 == 3")
    (tmp_path / "chained.py").write_text(
        "try: {}['port']\nexcept KeyError: raise ValueError('no port is set')"
    )
    result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert f'"{line}"' in play((command, result), ("pytest", ended(0)), detail="full")[1]


def test_full_quotes_the_line_that_gave_the_class():
    output = "error: the build did not finish\ndisk quota is used up\nbye"
    labels = [error_labels({"quota": "QuotaError"})]
    block = play(("pytest", ended(1, output)), ("pytest", ended(0)), detail="full", classifiers=labels)[1]
    assert 'QuotaError "disk quota is used up"' in block


def test_the_coding_loop_is_hinted_in_its_second_run():
    example = Path(__file__).parents[1] / "examples" / "coding_loop.py"
    output = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True).stdout
    first, second = output.split("Run 2")
    assert "Failed calls: 2. Stored as Validated" in first
    assert "No lesson matches" in second
    assert 'Fix: bash:unittest(command="PYTHONPATH=src' in second
    assert "Failed calls: 1. Stored as Validated" in second


def test_imported_calls_are_named_and_a_piped_failure_is_seen():
    messages = [{"role": "user", "content": REQUEST}]
    calls = ("pytest | tail", "1 failed in 0.1s"), ("pip install x", "done"), ("pytest", "1 passed in 0.1s")
    for number, (command, output) in enumerate(calls):
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": f"c{number}", "function": function}]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": output},
        ]

    async def go():
        async with Memory(":memory:", catch_all=[BASH]) as memory:
            log = json.dumps([{"messages": messages, "verified": True}]).encode()
            await import_runs(memory.acting_as(ME), io.BytesIO(log))
            return (await memory.acting_as(ME).recall(REQUEST)).block

    assert "Fix: bash:pip, bash:pytest(command changed)" in asyncio.run(go())


def test_a_lesson_needs_only_the_tool_that_its_names_belong_to():
    async def go():
        async with Memory(":memory:", catch_all=[BASH]) as memory:
            mine, tools = memory.acting_as(ME), [ToolSpec("bash")]
            for _ in range(2):
                async with mine.run("fix", task=REQUEST, verify=tool_succeeded("pytest"), tools=tools) as run:
                    for command, result in FIXED:
                        run.record_call("bash", {"command": command}, result=result)
            return run.block

    assert "Fix: bash:pip, bash:pytest" in asyncio.run(go())
