"""The console over HTTP: who gets in, what they see, and what they can change."""

import json
import re
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import httpx
import pytest
from fastapi import FastAPI, HTTPException
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agentexperience.core import (
    Administration,
    Authorization,
    BlockPolicy,
    Memory,
    Scope,
    Settings,
    UsageError,
)
from agentexperience.core.record.codec import to_json
from agentexperience.core.reflect.model import ModelReflector, Reply
from agentexperience.core.verify.evidence import evidence_of, verdict_of
from agentexperience.web import Permission, console
from agentexperience.web.render import legible

TASK = "refund the duplicate charge on the invoice"
ALL = set(Permission)
CHANGES = {
    "revoke": {"reason": "wrong"},
    "supersede": {"reason": "better", "replacement": str(uuid4())},
    "erase": {"confirm": True},
}
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


def client(app, **transport):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app, **transport), base_url="http://host.test")


@pytest.fixture
def visit(memory, identity):
    def visit(who=identity, memory=memory, **options):
        return client(console(memory, identify=lambda _: who, **options))

    return visit


@pytest.fixture
async def id(mine, learn):
    return await learn(mine, TASK, fix=True)


async def read_all(web, id, text=TASK):
    paths = ["/benefit", "/failures", f"/records/{id}"]
    responses = [await web.get(path) for path in ["/", "/api/lessons", *paths, *(f"/api{p}" for p in paths)]]
    return responses + [await web.post(path, json={"text": text}) for path in ("/try", "/api/try")]


async def change_all(web, id):
    return [
        await web.post(f"{api}/records/{id}/{name}", json=fields)
        for name, fields in CHANGES.items()
        for api in ("", "/api")
    ]


def codes(responses):
    return {response.status_code for response in responses}


async def test_no_identity_gets_nothing(visit, mine, id):
    web = visit(None, allow=ALL)

    assert codes([*await read_all(web, id), *await change_all(web, id), await web.get("/nowhere")]) == {401}
    assert (await mine.get(id)).status == "Validated"


async def test_every_answer_forbids_scripts_framing_and_caching(visit, id):
    for response in [*await read_all(visit(), id), *await read_all(visit(None), id)]:
        policy = set(response.headers["content-security-policy"].split("; "))

        assert {"default-src 'none'", "style-src 'self'", "frame-ancestors 'none'"} <= policy
        assert not any(rule.startswith("script-src") for rule in policy)
        assert response.headers["cache-control"] == "no-store"


async def test_an_identity_outside_its_authorization_gets_nothing(visit, identity, id):
    stranger = replace(identity, authorization=Authorization(principal="eve", tenant="globex"))

    assert codes(await read_all(visit(stranger), id)) == {403}


async def test_identify_may_raise_the_hosts_own_challenge(memory):
    async def identify(request):
        raise HTTPException(401, "Who are you?", {"WWW-Authenticate": "Basic"})

    response = await client(console(memory, identify=identify)).get("/")

    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Basic")


async def test_another_tenants_record_looks_like_none_at_all(visit, identity, mine, id):
    web = visit(replace(identity, scope=Scope("globex", "support", "refunds")), allow=ALL)

    for path in ("/records/{}", "/api/records/{}", *(f"/records/{{}}/{name}" for name in CHANGES)):
        theirs, missing = await web.get(path.format(id)), await web.get(path.format(uuid4()))
        assert (theirs.status_code, theirs.text) == (404, missing.text)
    assert codes(await change_all(web, id)) == {404}
    assert not any(str(id) in each.text or "triage" in each.text for each in await read_all(web, id))
    assert (await mine.get(id)).status == "Validated"


async def test_stored_content_needs_a_permission_or_full_detail(visit, mine, open_memory):
    async with mine.run("triage", task=f"{TASK} for PRIVATE1", metadata={"m": "PRIVATE5"}) as run:
        run.record_call("refund", {"card": "PRIVATE2"}, error="PRIVATE3 was declined")
        run.record_call("refund", {"card": "other"}, result="PRIVATE4")
        run.verdict(True)

    async def seen(web):
        responses = await read_all(web, run.stored.id)
        assert codes(responses) == {200}
        return set(re.findall(r"private(\d)", "".join(each.text for each in responses), re.I))

    assert await seen(visit(allow=ALL - {"content"})) == set()
    assert await seen(visit(allow={"content"})) == set("12345")
    assert await seen(visit(memory=open_memory(detail="full"))) == set("12345")


def planted(field):
    return f"\"'><img data-planted={field}>"


class PlantingModel(ModelReflector):
    async def ask(self, instructions, message):
        texts = {name: planted(name) for name in ("lesson", "reuseGuidance")}
        lists = ("successfulApproaches", "failedApproaches", "preconditions", "warnings")
        return Reply(
            text=json.dumps(texts | {name: [planted(name)] for name in lists}), models=(planted("model"),)
        )


@pytest.mark.parametrize("layout", ["brief", "compact", "verbose"])
async def test_markup_from_models_verifiers_and_operators_stays_text(visit, open_memory, identity, layout):
    def verify(run, round):
        names = {name: planted(f"evidence_{name}") for name in ("kind", "producer", "detail")}
        return verdict_of(evidence_of(round, planted("check"), True, **names))

    memory = open_memory(Settings(block=BlockPolicy(layout=layout, detail="full")), reflector=PlantingModel())
    who = replace(identity, scope=replace(identity.scope, team=planted("team")))
    reader = replace(identity, scope=replace(identity.scope, team="reader"))
    mine, ids = memory.acting_as(who), []
    for _ in range(2):
        async with mine.run(
            "triage", task=TASK, verify=verify, metadata={planted("key"): planted("value")}
        ) as run:
            run.set_model(planted("agent_model"))
            run.record_call("refund", {"card": planted("argument")}, error=planted("error"))
            run.record_call("refund", {"card": planted("fix")}, result="ok")
        ids.append((await mine.finalize(run)).id)
    applied = await mine.confidence.apply(
        ids[0],
        event_id=uuid4(),
        evidence_id=uuid4(),
        kind="Supporting",
        source="Machine",
        run_id=run.id,
        round_id=(await mine.get(ids[1])).payload.closed_round_id,
        occurred_at=datetime.now(UTC),
        **{name: planted(f"update_{name}") for name in ("reason", "producer", "detail")},
    )
    assert applied.outcome == "Applied"
    admin = Administration(planted("admin"), authorized_at=datetime.now(UTC))
    await mine.grants.issue(
        ids[0], to=reader.scope, reason=planted("grant"), expires=timedelta(days=1), admin=admin
    )
    web = visit(who, memory, allow=ALL)

    responses = [*await read_all(web, ids[0]), *await read_all(visit(reader, memory), ids[0])]
    await mine.lifecycle.supersede(ids[1], ids[0], reason=planted("superseded"))
    responses.append(await web.post(f"/records/{ids[0]}/revoke", json={"reason": planted("revoked")}))
    responses += [*await read_all(web, ids[0]), *await read_all(web, ids[1])]

    pages = "".join(each.text for each in responses if each.headers["content-type"] != "application/json")
    assert "<img data-planted" not in pages
    shown = set(re.findall(r"&lt;img data-planted=(\w+)&gt;", pages))
    assert shown >= {
        *("lesson", "reuseGuidance", "preconditions", "warnings", "check", "key", "value", "agent_model"),
        *("argument", "error", "fix", "update_reason", "update_detail", "superseded", "revoked", "team"),
    }


async def test_changes_are_off_unless_allowed_for_the_caller(visit, identity, mine, id):
    async def allow(request, who):
        return {"revoke"} if who.principal == "ada" else ()

    ada = visit(replace(identity, principal="ada"), allow=allow)

    for web in (visit(), visit(allow=allow)):
        assert codes(await change_all(web, id)) == {403}
        assert "/revoke" not in (await web.get(f"/records/{id}")).text
    assert (await ada.post(f"/api/records/{id}/erase", json={"confirm": True})).status_code == 403
    revoked = await ada.post(f"/api/records/{id}/revoke", json={"reason": "wrong"})
    again = await ada.post(f"/api/records/{id}/revoke", json={"reason": "wrong"})

    assert (revoked.json()["outcome"], again.status_code) == ("Committed", 409)
    assert (await mine.lifecycle.history(id)).events[-1].actor == "ada"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://host.test"}, 403),
        ({"Origin": "http://host.test:81"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://other.test", "Content-Type": "application/json"}, 403),
        ({"Content-Type": "text/plain; application/json"}, 403),
        ({"Origin": "https://host.test"}, 200),
        (OWN_PAGE, 200),
    ],
)
async def test_a_post_must_come_from_the_console(visit, mine, id, headers, status):
    response = await visit(allow=ALL).post(f"/records/{id}/revoke", data={"reason": "no"}, headers=headers)

    assert response.status_code == status
    assert (await mine.get(id)).status == ("Revoked" if status == 200 else "Validated")


async def test_erasing_takes_a_confirmed_post(visit, mine, id):
    web, path = visit(allow=ALL), f"/records/{id}/erase"

    assert (await web.get(path, params={"confirm": "true"})).status_code == 200
    assert (await web.post(path, headers=OWN_PAGE)).status_code == 400
    assert await mine.get(id)
    assert "Record erased" in (await web.post(path, data={"confirm": "true"}, headers=OWN_PAGE)).text
    assert await mine.get(id) is None


async def test_superseding_names_a_replacement(visit, mine, learn, id):
    web, path = visit(allow=ALL), f"/records/{id}/supersede"
    better = await learn(mine, TASK, "credit")

    assert (await web.post(path, json={"reason": "r", "replacement": str(id)})).status_code == 409
    assert (await web.post(path, json={"reason": "r", "replacement": str(better)})).status_code == 200
    assert f"/records/{better}" in (await web.get(f"/records/{id}")).text


async def test_the_api_gives_the_librarys_structs(visit, mine, id):
    listed = (await visit().get("/api/lessons", params={"q": "duplicate", "status": "Validated"})).json()

    assert listed["items"] == json.loads(to_json((await mine.lessons()).items))
    assert (await visit().get("/api/lessons", params={"q": "weather"})).json()["items"] == []
    assert (await visit().get("/api/benefit")).content == to_json(await mine.benefit.estimate())


@pytest.mark.parametrize(
    ("root", "in_path", "mount"),
    [("", "", "/a/b"), ("/edge", "/edge", "/console"), ("/edge", "", "/console"), ("", "", "/t/a b")],
)
async def test_links_keep_the_prefix(memory, identity, id, root, in_path, mount):
    host = FastAPI()
    host.mount(mount.replace("a b", "{tenant}"), console(memory, identify=lambda _: identity, allow=ALL))
    web = client(host, root_path=root)

    page = await web.get(f"{in_path}{mount}/records/{id}")
    links = set(re.findall(r'(?:href|src|action)="([^#"]+)"', page.text))

    assert len(links) > 6
    for link in links:
        assert link.startswith(f"{root}{mount}/".replace(" ", "%20"))
        assert (await web.get(in_path + link.removeprefix(root))).status_code == 200


async def test_bad_input_is_named(visit, id):
    web = visit(allow=ALL)

    for query in ("limit=many", "limit=0", "status=Fine", "after=x", "eligible=perhaps", "task=%00"):
        for path in ("/", "/api/lessons"):
            response = await web.get(f"{path}?{query}")
            assert response.status_code == 400
            assert query.partition("=")[0] in response.text
    for path in ("/failures?after=%00", "/benefit?limit=-1"):
        assert (await web.get(path)).status_code == 400
    for body in (b"{", b"[]", b'{"reason": 1}', b'{"reason": " "}', b'{"reason": "\xff"}'):
        response = await web.post(
            f"/api/records/{id}/revoke", content=body, headers={"Content-Type": "application/json"}
        )
        assert response.status_code == 400
    assert (await web.post("/try", data={"text": " "}, headers=OWN_PAGE)).status_code == 400
    assert (await web.post("/try", json={"text": "x" * 300_000})).status_code == 413
    assert (await web.get("/records/7")).status_code == 404
    assert (await web.get(f"/api/records/{id}/revoke")).status_code == 405


async def test_a_caller_who_hangs_up_in_a_post_is_no_server_error(memory, identity):
    app, sent = console(memory, identify=lambda _: identity), []

    async def hang_up():
        return {"type": "http.disconnect"}

    async def send(message):
        sent.append(message)

    headers = [(b"content-type", b"application/json")]
    await app({"type": "http", "method": "POST", "path": "/api/try", "headers": headers}, hang_up, send)

    assert sent[0]["status"] == 400


@pytest.mark.parametrize("layout", ["brief", "compact", "verbose"])
@pytest.mark.parametrize("detail", ["safe", "full"])
async def test_the_home_page_shows_the_fix_in_every_layout(
    visit, open_memory, mine, learn, id, layout, detail
):
    await learn(mine, "book a flight", "book")
    web = visit(memory=open_memory(Settings(block=BlockPolicy(layout=layout, detail=detail))))

    home, listed = (await web.get("/")).text, (await web.get("/api/lessons")).json()["items"]

    assert [(each["steps"], each["fixes"]) for each in listed] == [
        ("book", []),
        ("refund ×2", ["refund(force=false)"]),
    ]
    assert "<code>refund(force=false)</code>" in home
    assert "No fix. Steps: book" in home


async def test_odd_queries_and_ids_are_never_a_server_error(visit, id):
    web = visit(allow=ALL)
    odd = (
        "%00",
        "a%00b",
        "%ff",
        "%ed%a0%80",
        "9" * 5000,
        "9" * 30,
        "-1",
        "f" * 48,
        "07" + "f" * 23,
        "%0d%0a",
    )

    for path, names in {
        "/": ("q", "status", "task", "eligible", "limit", "after"),
        "/failures": ("limit", "after"),
        "/benefit": ("limit",),
    }.items():
        for name in names:
            responses = [await web.get(f"{path}?{name}=1&{name}={value}") for value in odd]
            assert codes(responses) <= {200, 400}, (path, name)
    for other in (*odd, "0" * 32, "f" * 32):
        assert codes([await web.get(f"{api}/records/{other}") for api in ("", "/api")]) == {404}, other[:40]
        assert codes(await change_all(web, other)) <= {400, 404}, other[:40]
    for text in ("a\0b", "\u202e", "word " * 40_000):
        assert (await web.post("/try", json={"text": text})).status_code in (200, 400)
    for reason in ("a\0b", "x" * 200_000):
        assert (await web.post(f"/records/{id}/revoke", json={"reason": reason})).status_code in (
            200,
            400,
            409,
        )


async def test_an_erased_record_is_gone_and_a_quarantined_one_says_why(visit, mine, learn, id):
    web = visit(allow=ALL)
    failed = await learn(mine, TASK, fix=True, passed=False)
    await mine.retention.erase(id)

    responses = await read_all(web, id)

    assert [each.url.path for each in responses if each.status_code != 200] == [
        f"/records/{id}",
        f"/api/records/{id}",
    ]
    assert not any(str(id) in each.text for each in responses)
    assert codes(await read_all(web, failed)) == {200}
    assert "status Quarantined is never retrieved" in (await web.get(f"/records/{failed}")).text


async def test_a_borrowed_lesson_can_be_tried_but_not_opened_or_changed(visit, memory, identity, learn):
    lender, reader = (replace(identity, scope=replace(identity.scope, team=team)) for team in "ab")
    owner = memory.acting_as(lender)
    id = await learn(owner, TASK, fix=True)
    admin = Administration("dana", authorized_at=datetime.now(UTC))
    await owner.grants.issue(id, to=reader.scope, reason="same", expires=timedelta(days=1), admin=admin)
    web = visit(reader, allow=ALL)

    tried = (await web.post("/try", json={"text": TASK})).text

    assert ">Borrowed<" in tried
    assert f"/records/{id}" not in tried
    assert codes([await web.get(f"/records/{id}"), *await change_all(web, id)]) == {404}


@pytest.mark.parametrize("mount", ["/console", "/console/"])
async def test_a_mount_opens_with_or_without_its_slash(memory, identity, mount):
    host = FastAPI()
    host.mount(mount, console(memory, identify=lambda _: identity))

    for path in ("/console", "/console/"):
        assert "No lessons yet" in (await client(host).get(path, follow_redirects=True)).text


async def test_an_identify_that_breaks_lets_nobody_in(memory, id):
    def broken(request):
        raise KeyError("session")

    with pytest.raises(KeyError):
        await client(console(memory, identify=broken)).get("/")
    with pytest.raises(UsageError, match="Identity"):
        await client(console(memory, identify=lambda _: True)).get("/")


async def test_an_outage_is_a_503_whose_cause_goes_to_the_host(identity, tmp_path):
    events = []
    async with Memory(tmp_path / "absent.db", create=False, on_event=events.append) as memory:
        responses = await read_all(client(console(memory, identify=lambda _: identity)), uuid4())

    assert codes(responses) == {503}
    assert not any("absent.db" in response.text for response in responses)
    assert any(event.operation == "console" and event.failed for event in events)


async def test_an_empty_store_says_how_to_get_a_lesson(visit):
    assert "agentexperience import" in (await visit().get("/")).text


@pytest.mark.parametrize("allow", ["revoke", ["delete"], True])
def test_a_wrong_permission_is_refused(allow):
    with pytest.raises(UsageError, match="content, revoke, supersede, erase"):
        console(Memory(":memory:"), identify=lambda _: None, allow=allow)


@given(st.text(st.characters() | st.sampled_from("\x1b\r\x85\u202e\u2066\u200f\ud800\U000e0041")))
def test_no_control_character_reaches_a_page(text):
    shown = legible(text)

    assert not re.search(
        "[\x00-\x08\x0b-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069\U000e0041]", shown
    )
    assert shown.encode().decode() == legible(shown)
