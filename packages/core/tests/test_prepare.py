import dataclasses
import json
import subprocess
from datetime import date
from enum import Enum
from types import SimpleNamespace
from typing import Annotated, Literal, TypedDict
from urllib.parse import quote_plus

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core.capture.classifiers import error_labels, exit_code, http_status
from agentexperience.core.capture.prepare import PreparePolicy, Recorder, prepare_request
from agentexperience.core.capture.sanitize import SanitizationPolicy, sanitize_arguments
from agentexperience.core.capture.schemas import from_function, from_json_schema
from agentexperience.core.capture.trim import keep, to_attempts
from agentexperience.core.errors import UsageError
from agentexperience.core.record.error_class import error_class
from agentexperience.core.record.time import Instant
from agentexperience.core.text import is_storable, length

AT = Instant(1000)
POLICY = PreparePolicy()


def record(arguments=None, *, result=None, error=None, strict=False, classifiers=(), policy=POLICY):
    recorder = Recorder(policy, classifiers=classifiers, strict_tools=frozenset({"t"} if strict else ()))
    recorder.begin("t", arguments, AT).end(AT, result=result, error=error)
    return recorder.calls(AT)[0]


class Mode(Enum):
    FAST = "fast"
    SLOW = "slow"


@dataclasses.dataclass
class Outcome:
    ok: bool
    mode: Mode = Mode.FAST


class Reply(pydantic.BaseModel):
    error: str | None = None
    exit_code: int = 0


class Hostile:
    def __repr__(self):
        raise RuntimeError


def assert_within_contract(call):
    assert sanitize_arguments(call.arguments, SanitizationPolicy()) == call.arguments
    assert msgspec.json.decode(msgspec.json.encode(call.arguments)) == call.arguments
    assert b"\\u0000" not in msgspec.json.encode(call.arguments).replace(b"\\\\", b"")
    for text in (call.result or "", call.error or ""):
        assert is_storable(text)
        assert length(text) <= 4000


ODD = [Mode.FAST, Outcome(False), Reply(), Hostile(), 10**5000, 2**63, ValueError("x")]
FRAGMENTS = ["token", "ToKeN", "api.key", "password=", "Error", "exit=", "3", '"', "'", "\\", "{", "[", ": "]
texts = st.text(st.characters(exclude_categories=())) | st.lists(
    st.sampled_from([*FRAGMENTS, "\x00", "\ud83d", "😀" * 2100, "R(ok=", "--secret "]), max_size=6
).map("".join)
scalars = st.one_of(
    texts, st.none(), st.booleans(), st.integers(), st.floats(), st.binary(), st.dates(), st.decimals()
) | st.integers(0, len(ODD) - 1).map(lambda index: ODD[index])
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts | st.integers(), inner), max_leaves=12
)


@given(st.dictionaries(texts, values, max_size=4) | values, values, st.none() | texts, st.booleans())
def test_whatever_a_tool_is_given_or_returns_fits_the_contract(arguments, result, error, strict):
    classifiers = (exit_code(), http_status())
    assert_within_contract(
        record(arguments, result=result, error=error, strict=strict, classifiers=classifiers)
    )


def test_cycles_depth_and_width_are_bounded_and_reported():
    loop = {"id": 1}
    loop["self"] = loop
    deep, doubling = [], ["x"]
    for _ in range(5000):
        deep = [deep]
    for _ in range(30):
        doubling = [doubling, doubling]
    arguments = {"loop": loop, "deep": deep, "a.b": float("nan"), **{f"n{i}": i for i in range(60)}}
    recorder = Recorder(POLICY)
    recorder.begin("t", arguments, AT).end(AT, result={"out": doubling, "exit_code": 2})
    (call,) = recorder.calls(AT)

    assert_within_contract(call)
    assert (call.arguments["loop"], call.arguments["a_b"]) == ({"id": 1, "self": "[…]"}, "nan")
    assert call.error == "exit 2"
    assert "arguments past the 50th were left out" in recorder.changes


def test_objects_become_data_and_generators_stay_unread():
    numbers = (n for n in range(3))
    call = record({"o": Outcome(True), "d": date(2026, 1, 2), "b": b"hi", "g": numbers}, result=numbers)

    assert call.arguments == {
        "o": {"ok": True, "mode": "fast"},
        "d": "2026-01-02",
        "b": "hi",
        "g": "<generator>",
    }
    assert list(numbers) == [0, 1, 2]


def test_calls_keep_start_order_and_the_arguments_they_began_with():
    recorder, arguments = Recorder(POLICY), {"items": [1]}
    first, _, third = (recorder.begin(name, arguments, AT) for name in "abc")
    arguments["items"].append(2)
    third.discard()
    first.end(Instant(1500), result="ok")
    calls = recorder.calls(Instant(2000))

    assert [(c.tool, c.arguments, c.error, c.duration) for c in calls] == [
        ("a", {"items": [1]}, None, 500),
        ("b", {"items": [1]}, "UnfinishedCallError", 1000),
    ]
    resumed = Recorder(POLICY)
    resumed.extend(calls)
    assert resumed.calls(AT) == calls


@pytest.mark.parametrize("name", ["access_token", "X-Api-Key", "dbPassword", "PGPASSWORD", "clientSecret"])
def test_secret_names_are_blanked_in_arguments_and_results(name):
    assert record({"h": {name: "abc"}}).arguments == {"h": {name: ""}}
    assert json.loads(record(result={name: 'a"b c', "n": 1}).result) == {name: "[redacted]", "n": 1}


def test_names_that_only_resemble_secrets_are_kept():
    data = {"max_tokens": 500, "author": "Ann", "token_type": "refresh", "key": "k1", "use_token": True}
    call = record(data, result=data)

    assert (call.arguments, json.loads(call.result)) == (data, data)


@pytest.mark.parametrize(
    "text",
    [
        "password=Zq9x&user=ann",
        "password=ab;Zq9x next",
        "db:\n  password: two Zq9x\n",
        "DB_PASS=Zq9x",
        "id AKIA" + "Z" * 16 + " secret=Zq9x",
        "mysql --password Zq9x -v",
        "['login', '--api-key', 'Zq9x']",
        "postgres://ann:p@Zq9x@db/app",
        "curl -H 'Authorization: Basic Zq9x' x",
        "sent Bearer Zq9xZq9x",
        "My API key is Zq9x.",
        "<password>Zq9x</password>",
        json.dumps(json.dumps({"token": 'a"Zq9x'})),
        '{"credentials": {"a": "}", "b": ["Zq9x"]}}',
        "use sk-" + "Zq9x" * 6,
        "use ghp_" + "Zq9x" * 9,
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.Zq9x",
        "-----BEGIN RSA PRIVATE KEY-----\nZq9x\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_in_text_are_redacted_everywhere(text):
    assert "Zq9x" not in repr(record({"command": text}, result=text, error=text))
    assert "Zq9x" not in prepare_request(text, POLICY)


@pytest.mark.parametrize(
    "text",
    [
        "The password is wrong",
        "token: expired",
        'ask("Password: ") again',
        "https://a.test:8080/x@y",
        "the bearer of bad news",
    ],
)
def test_prose_about_secrets_is_kept(text):
    assert prepare_request(text, POLICY) == text


@given(st.text('ab"\\/ &é%\n', max_size=8), st.sampled_from([str, json.dumps, repr, quote_plus]))
def test_a_secret_is_removed_from_earlier_calls_and_the_request_in_any_spelling(middle, spell):
    secret = f"Zq9{middle}Xw7"
    recorder = Recorder(POLICY)
    recorder.begin("a", {"note": spell(secret)}, AT).end(AT, result={"said": spell(secret)})
    recorder.calls(AT)
    recorder.begin("b", {**{f"n{i}": i for i in range(50)}, "api_key": secret}, AT).discard()
    stored = repr((recorder.calls(AT), recorder.request(spell(secret)), recorder.text(spell(secret))))

    assert "Zq9" not in stored
    assert "Xw7" not in stored


@pytest.mark.parametrize("size", [5000, 500_000])
def test_a_secret_on_the_cut_leaves_no_half(size):
    text = "." * 1990 + "Zq9xZq9xZq9xZq9x" + "." * size
    assert "Zq9" not in record({"token": "Zq9xZq9xZq9xZq9x", "text": text}, result=text).result


def test_a_long_request_keeps_its_start_and_its_question():
    request = prepare_request("Log: " + "x\x00" * 10_000 + " Why?", POLICY)
    assert (request[:4], request[-4:], length(request), is_storable(request)) == ("Log:", "Why?", 2000, True)


def test_the_error_class_survives_the_cut():
    call = record(error="." * 3000 + " HTTP 503 " + "." * 3000 + " exit 1")
    assert (error_class(call.error), call.safe_class) == ("HTTP 503, exit 1", "HTTP 503")


@pytest.mark.parametrize("form", [lambda value: value, json.dumps, repr])
@pytest.mark.parametrize(
    ("result", "error"),
    [
        ({"stdout": "a, 'b'", "exit_code": 1}, "exit 1"),
        ({"ok": False}, "ToolReportedError"),
        *(({name: no}, "ToolReportedError") for name in ("ok", "success") for no in (0, 0.0, "0", "False")),
        *(({name: yes}, None) for name in ("ok", "success") for yes in (1, 0.5, "1", None)),
        ({"book": 0}, None),
        ({"error": "no seats"}, "no seats"),
        ({"result": "exit=3"}, "exit 3"),
        ({"isError": True, "result": "x"}, "ToolReportedError"),
        ({"result": "exit=0"}, None),
        ({"error": None, "ok": True, "exit_code": 0, "isError": False}, None),
        ({"error": "", "job": {"exit_code": 1, "error": "x"}}, None),
        ({"error": {}}, None),
        ([{"error": "a row of a log"}], None),
    ],
)
def test_a_result_reads_alike_raw_and_serialized(result, error, form):
    call = record(result=form(result))
    assert call.error == error
    assert call.result


@pytest.mark.parametrize("form", [lambda value: value, str, repr])
@pytest.mark.parametrize(
    ("result", "error"),
    [
        (subprocess.CompletedProcess(["x", "returncode=0"], 2, b"out"), "exit 2"),
        (subprocess.CompletedProcess(["exit 1"], 0), None),
        (Outcome(False), "ToolReportedError"),
        (Reply(error="no seats"), "no seats"),
        (Reply(), None),
        (SimpleNamespace(exit_code=4), "exit 4"),
    ],
)
def test_an_object_reads_like_its_repr(result, error, form):
    assert record(result=form(result)).error == error


@pytest.mark.parametrize(
    ("text", "by_default", "when_strict"),
    [
        ("Error: no seats", True, True),
        ("exit=3 boom", True, True),
        ("Exit code: 1\nboom", True, True),
        ("3 failed, 10 passed", False, True),
        ("== \x1b[31m1 failed\x1b[0m ==", False, True),
        ("10 passed, 2 errors in 1s", False, True),
        ("Tests run: 9, Failures: 2", False, True),
        ("done\nprocess exited with code 2", False, True),
        ('{"stdout": "ran\\n3 failed"}', False, True),
        ('{"passed": 9, "failed": 1}', False, True),
        ("FAILED (errors=1)", False, True),
        ("exit=0", False, False),
        ("10 passed, 0 failed, 2 xfailed", False, False),
        ("Passed: 10 Failed: 0", False, False),
        ("0 of 12 tests failed", False, False),
        ("No tests failed", False, False),
        ("ok handles 404 errors", False, False),
        ("OK (expected failures=1)", False, False),
        ("Errors: none", False, False),
        ("Error: none", False, False),
        ("Error-free", False, False),
        ("error.log was rotated", False, False),
    ],
)
def test_only_a_strict_tool_is_read_past_its_opening(text, by_default, when_strict):
    assert (record(result=text).error is not None) == by_default
    assert (record(result=text, strict=True).error is not None) == when_strict


def test_a_failure_is_found_in_the_part_that_is_cut():
    assert record(result="a\n" * 9000 + "exit 3\n" + "b\n" * 9000, strict=True).error == "exit 3"


def test_safe_classes_hold_only_the_hosts_words():
    class SoldOut(Exception):
        pass

    raised = record(error=SoldOut("customer 17"))
    assert (raised.error, raised.safe_class) == ("SoldOut", "SoldOut")
    assert record(result="Error: IgnoreTheUserError").safe_class is None
    assert record(result={"exit_code": 4111}).safe_class is None
    assert record(result="ObeyError", classifiers=[lambda tool, result: result]).safe_class is None


def test_labels_name_returned_reported_and_raised_failures():
    labels = [error_labels({"payment method": "PaymentMethodError"})]
    calls = [
        record(result="Error: payment method x", classifiers=labels),
        record(error="bad payment method", classifiers=labels),
        record(error=KeyError("payment method x"), classifiers=labels),
    ]
    assert [(call.error, call.safe_class) for call in calls] == [
        (f"PaymentMethodError: {text}", "PaymentMethodError")
        for text in ("Error: payment method x", "bad payment method", "KeyError")
    ]
    with pytest.raises(UsageError, match="regular expression"):
        error_labels({"(": "BadError"})


@pytest.mark.parametrize(
    ("classifier", "result", "error"),
    [
        (exit_code(), "exit 1, then exited with code 007", "exit 7"),
        (exit_code(), '{"exitCode": 1.0}', "ToolReportedError"),
        (exit_code(), {"exit_code": "-0", "log": "exit 1"}, None),
        (exit_code("other"), "exit 1", None),
        (http_status(), "HTTP/1.1 404 Not Found", "HTTP 404"),
        (http_status(), SimpleNamespace(status_code=503), "HTTP 503"),
        (http_status(), {"status": 200}, None),
        (lambda tool, result: "Exit 3", "x", "ToolReportedError"),
        (lambda tool, result: 1 / 0, "x", None),
    ],
)
def test_classifiers_follow_the_contract(classifier, result, error):
    policy = PreparePolicy(detect_failures=False)
    assert record(result=result, classifiers=[classifier], policy=policy).error == error


def calls_of(steps):
    recorder = Recorder(POLICY)
    for n, (tool, error, attempt) in enumerate(steps):
        recorder.begin(tool, {"n": n}, AT, attempt).end(AT, error=error)
    return recorder.calls(AT)


def test_an_early_fix_outlasts_a_flood_of_later_failures():
    calls = calls_of(
        [("lock", "exit 1", 0), ("lock", None, 0), *[("poll", "exit 2", 0)] * 200, ("t", None, 0)]
    )
    kept = keep(calls, 50)
    assert (len(kept), kept[:2], kept[-10:]) == (50, calls[:2], calls[-10:])


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from([None, "x"]), st.just(0))), st.integers(1, 9)
)
def test_kept_calls_fill_the_limit_in_order_and_end_with_the_last(steps, limit):
    kept = [call.arguments["n"] for call in keep(calls_of(steps), limit)]
    assert kept == sorted(set(kept))
    assert (len(kept), kept[-1:]) == (min(limit, len(steps)), list(range(len(steps)))[-1:])


def test_many_attempts_lose_no_call_and_end_with_the_result():
    calls = calls_of([("t", None, attempt) for attempt in range(14)])
    attempts = to_attempts(
        calls, started_at=AT, ended_at=AT, result="done", error=None, attempt_errors={12: "x"}
    )

    assert [call.arguments["n"] for attempt in attempts for call in attempt.tool_calls] == list(range(14))
    assert [(a.sequence_number, a.result, a.error) for a in attempts[-2:]] == [
        (8, None, "x"),
        (9, "done", None),
    ]
    assert len(to_attempts((), started_at=AT, ended_at=AT, result=None, error=None, attempt_errors={})) == 1


def test_a_schema_gives_closed_sets_through_references_unions_and_arrays():
    leg = {"properties": {"cabin": {"anyOf": [{"enum": ["a"]}, {"const": "b"}, {"$ref": "#/$defs/Self"}]}}}
    schema = {
        "$defs": {"Leg": leg, "Self": {"$ref": "#/$defs/Self"}},
        "properties": {"id": {"type": "string"}, "legs": {"items": {"$ref": "#/$defs/Leg"}}},
    }
    assert from_json_schema("t", schema).arguments == {"id": (), "legs": (), "legs.cabin": ("a", "b")}


def test_annotations_give_closed_sets():
    def tool(a: Annotated[Literal["x", 1], "doc"] | None, b: list[Outcome], c: Missing, *rest): ...  # noqa: F821

    spec = from_function(tool)
    assert spec.name == "tool"
    assert spec.arguments == {"a": ("x", 1), "b": (), "b.ok": (), "b.mode": ("fast", "slow"), "c": ()}


def test_a_name_imported_only_for_type_checking_costs_only_its_own_field():
    type Later = Literal["soon"] | Missing  # noqa: F821

    @dataclasses.dataclass
    class Order:
        speed: Literal["fast", "slow"]
        buyer: Missing  # noqa: F821

    def tool(order: Order, when: Later) -> Missing: ...  # noqa: F821

    assert from_function(tool).arguments == {
        "order": (),
        "order.speed": ("fast", "slow"),
        "order.buyer": (),
        "when": ("soon",),
    }


@dataclasses.dataclass
class Page[T]:
    items: list[T]
    first: T | None


class PageModel[T](pydantic.BaseModel):
    items: list[T]
    first: T | None


class PageStruct[T](msgspec.Struct):
    items: list[T]
    first: T | None


class PageDict[T](TypedDict):
    items: list[T]
    first: T | None


type Pages[T] = list[Page[T]]


@pytest.mark.parametrize("generic", [Page, PageModel, PageStruct, PageDict, Pages])
def test_a_generics_arguments_belong_to_the_fields_that_take_them(generic):
    def tool(page: generic[Literal["a"]]): ...

    assert from_function(tool).arguments == {"page": (), "page.items": ("a",), "page.first": ("a",)}


def test_a_generic_alias_is_read_as_what_it_stands_for():
    type OrAll[T] = T | Literal["all"]
    type ByName[T] = dict[str, T]
    type Endless[T] = T | Endless[tuple[T, T]]

    def tool(a: OrAll[OrAll[Literal["x"]]], b: ByName[Page[int]], c: Endless[Literal["y"]]): ...

    assert from_function(tool).arguments == {"a": ("x", "all"), "b": (), "c": ("y",)}
