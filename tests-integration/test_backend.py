"""The backend example under uvicorn, with four workers on PostgreSQL."""

import asyncio
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from agentexperience.core import Identity, Memory, Scope

ROOT = Path(__file__).parents[1]
KEYS = {
    tenant: {role: secrets.token_hex(16) for role in ("chat", "webhook", "console")}
    for tenant in ("acme", "globex")
}
# Plain HTTP on loopback: loading certificates for each client would only cost time.
CLIENT = {"timeout": 60, "trust_env": False, "verify": False, "limits": httpx.Limits(keepalive_expiry=120)}
BROKEN = "My blender arrived broken and I would like a refund."
REFUSED = "Sorry, I could not refund your card."
REFUNDED = "Your refund is on its way, as store credit."


@contextmanager
def uvicorn(url, log):
    with socket.create_server(("127.0.0.1", 0)) as listener, log.open("w") as output:
        options = f"--fd {listener.fileno()} --workers 4 --timeout-keep-alive 120 --no-access-log"
        options += " --timeout-worker-healthcheck 120 --app-dir tests-integration"
        process = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "backend_probe:app", *options.split()],
            cwd=ROOT,
            env=os.environ
            | {"AGENTEXPERIENCE_DB": url, "BACKEND_KEYS": json.dumps(KEYS)}
            | {"PYTHONWARNINGS": "default::ResourceWarning"},
            pass_fds=[listener.fileno()],
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            yield process, f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            print(log.read_text())


async def until(condition):
    async with asyncio.timeout(15):
        while not await condition():  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def connect(stack, address, workers):
    """Return a kept-alive connection to each of that many workers."""
    found = {}
    async with asyncio.timeout(90):
        while len(found) < workers:
            client = httpx.AsyncClient(base_url=address, **CLIENT)
            stack.push_async_callback(client.aclose)
            if found.setdefault((await client.get("/probe/worker")).json(), client) is not client:
                await client.aclose()
                await asyncio.sleep(0.02)
    return found


def auth(tenant, role):
    return tenant, KEYS[tenant][role]


def turn(tenant, ticket, *said):
    messages = [{"role": ("user", "assistant")[n % 2], "text": text} for n, text in enumerate(said)]
    return {
        "method": "POST",
        "url": f"/tickets/{ticket}/turns",
        "json": {"customer": f"customer-of-{ticket}", "messages": messages},
        "auth": auth(tenant, "chat"),
    }


async def say(client, *arguments):
    return (await client.request(**turn(*arguments))).raise_for_status().text


async def settle(client, credentials, ticket, stayed_closed=True):
    url = f"/webhooks/tickets/{ticket}"
    return await client.post(url, json={"stayed_closed": stayed_closed}, auth=credentials)


async def test_four_workers_serve_two_tenants(database, tmp_path):
    log = tmp_path / "uvicorn.log"
    async with AsyncExitStack() as stack:
        process, address = stack.enter_context(uvicorn(database.app_url, log))
        memory = await stack.enter_async_context(Memory(database.app_url))
        acme, globex = (
            memory.acting_as(Identity(principal="test", scope=Scope(tenant, "support", "refunds")))
            for tenant in KEYS
        )
        workers = await connect(stack, address, 4)
        a, b, c, d = workers.values()
        idle = (await a.get("/probe/held")).json()

        async def waiting(mine):
            return {run.key: (run.invocations, run.calls) for run in await mine.open_runs()}

        # One ticket's turns on two workers are one run, and a third settles it.
        assert await say(a, "acme", "t1", BROKEN) == REFUSED
        assert await say(b, "acme", "t1", BROKEN, REFUSED, "Is there another way?") == REFUNDED
        assert await waiting(acme) == {"t1": (2, 2)}
        for wrong in (None, ("acme", ""), auth("acme", "chat"), ("acme", KEYS["globex"]["webhook"])):
            assert (await settle(c, wrong, "t1")).status_code == 401
        assert (await settle(c, auth("globex", "webhook"), "t1")).status_code == 404
        for worker, outcome in ((c, "Validated"), (d, "AlreadyFinalized")):
            settled = await settle(worker, auth("acme", "webhook"), "t1")
            assert settled.json() == {"outcome": outcome, "status": "Validated"}

        # The next ticket gets the lesson. Another tenant's, on that worker and under that key, does not.
        kettle = BROKEN.replace("blender", "kettle")
        async with AsyncExitStack() as more:
            ((pid, other),) = (await connect(more, address, 1)).items()
            replies = await asyncio.gather(
                say(workers[pid], "acme", "t2", kettle), say(other, "globex", "t2", kettle)
            )
        assert replies == [REFUNDED, REFUSED]

        (lesson,) = (await acme.lessons()).items
        for path in ("/console/", "/console/api/lessons"):
            pages = [await d.get(path, auth=auth(tenant, "console")) for tenant in KEYS]
            assert [(page.status_code, str(lesson.id) in page.text) for page in pages] == [
                (200, True),
                (200, False),
            ]
            for wrong in (None, auth("acme", "chat")):
                refused = await d.get(path, auth=wrong)
                assert (refused.status_code, refused.headers["WWW-Authenticate"]) == (401, "Basic")
        for path in (f"/console/records/{lesson.id}", f"/console/api/records/{lesson.id}"):
            callers = (*(auth(tenant, "console") for tenant in KEYS), None)
            assert [(await d.get(path, auth=each)).status_code for each in callers] == [200, 404, 401]

        # The verifying call has succeeded when the first word arrives. Then the client goes.
        async with AsyncExitStack() as more:
            ((left, leaver),) = (await connect(more, address, 1)).items()
            async with leaver.stream(**turn("globex", "left", "Thank you")) as response:
                assert (await anext(response.aiter_text())).startswith("I ")

        async def the_turn_is_stored():
            return (await waiting(globex)).get("left") != (0, 0)

        await until(the_turn_is_stored)
        assert (await waiting(globex)).get("left") == (1, 1)
        assert list((await globex.lessons()).items) == []

        # The framework caches its latest middleware, and so one run. Let that be another one.
        assert await say(workers[left], "acme", "t3", kettle) == REFUNDED

        async def nothing_is_held():
            held = [(await each.get("/probe/held")).json() for each in workers.values()]
            return all(each["tasks"] == idle["tasks"] and each["runs"] <= 1 for each in held)

        await until(nothing_is_held)
        assert [(await each.get("/probe/worker")).json() for each in workers.values()] == list(workers)

        # The same turn, read to its end, is validated, even though the server is told to stop meanwhile.
        async with a.stream(**turn("globex", "stayed", "Thank you")) as response:
            words = response.aiter_text()
            await anext(words)
            process.terminate()
            assert "".join([each async for each in words]).endswith("Have a good day!")
        assert await asyncio.to_thread(process.wait, 60) == 0
        assert [each.status for each in (await globex.lessons()).items] == ["Validated"]
        assert await waiting(globex) == {"left": (1, 1), "t2": (1, 1)}

    # Uvicorn's parent never closes its copy of the listening socket.
    listener = rf".*ResourceWarning: unclosed <socket.*, {httpx.URL(address).port}\)>\n.*tracemalloc.*\n"
    lines = re.sub(listener, "", log.read_text()).splitlines()
    assert [line for line in lines if not line.startswith("INFO:")] == []
    assert sum("Application shutdown complete" in line for line in lines) == 4


@pytest.mark.parametrize("keys", [None, "", '{"acme": {"chat": "too-short"}}'])
def test_the_service_takes_no_missing_or_weak_keys(keys, monkeypatch):
    from examples.backend.auth import configured_keys

    monkeypatch.delenv("BACKEND_KEYS", raising=False)
    if keys is not None:
        monkeypatch.setenv("BACKEND_KEYS", keys)

    with pytest.raises((KeyError, ValueError), match=re.escape("BACKEND_KEYS")) as raised:
        configured_keys()

    assert "too-short" not in str(raised.value)
