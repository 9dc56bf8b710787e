import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Literal

import pytest

from agentexperience.core import UsageError, check, run_trial, tool_succeeded
from agentexperience.core.trial import split

EXAMPLE = Path(__file__).parents[1] / "examples" / "trial.py"
TASKS = [f"Refund {number} is stuck behind a database lock" for number in range(20)]
VERIFY = tool_succeeded("release_lock")


def release_lock(strategy: Literal["force", "drain"]) -> str:
    return "released" if strategy == "drain" else "exit=3"


def agent(task, run):
    release = run.tool(release_lock)
    if "drain" not in run.block:
        release("force")
    run.add_usage(150 if run.block else 100)
    return release("drain")


async def test_a_trial_reports_each_paired_difference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENTEXPERIENCE_ENVIRONMENT", "production")
    result = await run_trial(TASKS, agent, verify=VERIFY)

    measures = result.success, result.failed_calls, result.tool_calls, result.tokens
    assert [(m.with_memory, m.without_memory) for m in measures] == [(1, 1), (0, 1), (1, 2), (150, 100)]
    assert [m.difference.value for m in measures] == [0, -1, -1, 50]
    assert (result.verdict, list(tmp_path.iterdir())) == ("NoEvidence", [])
    assert "10 of 10 got a lesson" in str(result)


async def test_held_out_tasks_teach_nothing_and_the_arms_take_turns_to_go_first():
    learning, held_out = split(len(TASKS), 0.5, 3)
    seen = []

    async def fixes_only_when_held_out(task, run):
        if TASKS.index(task) in held_out:
            seen.append((TASKS.index(task), run.recalled is not None, run.block))
            agent(task, run)

    result = await run_trial(TASKS, fixes_only_when_held_out, verify=VERIFY, seed=3)

    assert [run.task for run in result.learning] == learning
    assert [task for task, _, _ in seen] == [task for task in held_out for _ in range(2)]
    assert [recalled for _, recalled, _ in seen[::2]] == [True, False] * 5
    assert ({block for _, _, block in seen}, result.success.with_memory) == ({""}, 1)


async def test_an_exception_is_not_verified_whatever_the_verifier_says():
    def breaks_on_a_lesson(task, run):
        agent(task, run)
        if run.block:
            raise KeyError("a customer's secret")

    result = await run_trial(TASKS, breaks_on_a_lesson, verify=check("lenient", lambda run: True))

    assert (result.verdict, result.success.difference.value) == ("Hurts", -1)
    assert str(result).count("with memory: the agent raised KeyError") == 10
    assert "secret" not in str(result)


async def test_a_verifier_that_raises_is_reported():
    result = await run_trial(TASKS[:2], agent, verify=lambda run, round: 1 / 0)
    assert str(result).count("finalizing failed at Evaluate: ZeroDivisionError") == 3


async def test_the_hosts_storage_decision_holds_while_learning():
    result = await run_trial(TASKS[:4], agent, verify=VERIFY, may_store=lambda run, evaluation: False)
    assert [(run.verified, run.got_lesson) for run in result.with_memory] == [(True, False)] * 2


@pytest.mark.parametrize(
    ("changed", "named"),
    [
        ({"tasks": "one task"}, "at least two"),
        ({"tasks": ["a", " "]}, "task 1"),
        ({"agent": object()}, "in_trial"),
        ({"verify": None}, "verify"),
        ({"learn": 1}, "learn"),
        ({"learn": float("nan")}, "learn"),
        ({"seed": None}, "seed"),
        ({"holdout": 0.5}, "holdout"),
        ({"database": "lessons.db"}, "database"),
    ],
)
async def test_bad_input_is_named(changed, named):
    with pytest.raises(UsageError, match=named):
        await run_trial(**{"tasks": TASKS, "agent": agent, "verify": VERIFY} | changed)


def example(*arguments):
    command = [sys.executable, EXAMPLE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_scripted_example_says_what_it_is():
    output = example()
    assert "checks the mechanism only" in output
    assert "More tasks verified with memory." in output


def test_the_example_runs_on_a_named_endpoint(monkeypatch):
    requests = []

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append((self.path, self.headers["authorization"], body["model"]))
            message = {"role": "assistant", "content": "Done."}
            if not any(each["role"] == "tool" for each in body["messages"]):
                arguments = json.dumps({"table": "payments", "strategy": "drain"})
                function = {"name": "release_lock", "arguments": arguments}
                message = {
                    "role": "assistant",
                    "tool_calls": [{"id": "1", "type": "function", "function": function}],
                }
            reply = {"id": "1", "object": "chat.completion", "created": 0, "model": "small"}
            reply["choices"] = [{"index": 0, "message": message, "finish_reason": "stop"}]
            reply["usage"] = {"prompt_tokens": 30, "completion_tokens": 5, "total_tokens": 35}
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-endpoint")
    monkeypatch.setenv("TRIAL_API_KEY", "trial-key")
    with HTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            output = example("--base-url", f"http://127.0.0.1:{server.server_port}/v1", "--model", "small")
        finally:
            server.shutdown()

    assert requests == [("/v1/chat/completions", "Bearer trial-key", "small")] * 2 * (24 + 2 * 24)
    assert ["Tokens", "70", "70", "+0", "+0", "to", "+0"] in [line.split() for line in output.splitlines()]
    assert "scripted" not in output
