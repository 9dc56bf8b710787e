import copy
import json
import traceback
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agentexperience.core.errors import FormatError
from agentexperience.core.record import codec
from agentexperience.core.record.schema import CONTRACT_VERSION, record_schema
from agentexperience.core.record.values import Record
from tools.conformance.cases import expect, load

CONTRACT = Path(__file__).parents[3] / "contract"
GOLDEN = ["validated", "quarantined", "every-optional-member"]
CALL = "payload.attempts.0.toolCalls.0"
VALIDATOR = jsonschema.Draft202012Validator(record_schema())
MISSING = type("Absent", (), {"__repr__": lambda _: "absent"})()

json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def golden(name="every-optional-member"):
    return load(CONTRACT / "golden" / f"{name}.json")


def changed(path, value):
    document = node = golden()
    *parents, last = path.split(".")
    for step in parents:
        node = node[int(step) if step.isdigit() else step]
    if value is MISSING:
        del node[last]
    else:
        node[last] = value
    return document


@pytest.mark.parametrize("name", GOLDEN)
def test_a_golden_record_opens_and_is_written_back_whole(name):
    document = golden(name)
    record = codec.record_from_json(document)

    VALIDATOR.validate(document)
    expect(codec.record_to_json(record), document)
    expect(json.loads(codec.encode_payload(record.payload)), document["payload"])
    assert codec.decode_payload(json.dumps(document["payload"])) == record.payload
    assert codec.from_json(codec.to_json(record), Record) == record
    assert codec.convert(codec.to_builtins(record), Record) == record


def test_the_published_schema_is_up_to_date():
    jsonschema.Draft202012Validator.check_schema(record_schema())
    assert (CONTRACT / "VERSION").read_text().strip() == CONTRACT_VERSION
    assert load(CONTRACT / "record.schema.json") == record_schema(), (
        "run: hatch run python -m agentexperience.core.record.schema > contract/record.schema.json"
    )


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("columns.task_id", " \u3000"),
        ("columns.team_id", ""),
        ("columns.status", "Quarantined"),
        ("columns.created_at", "2026-11-05T14:20:09.1234567+00:00"),
        ("payload.reflection", None),
        ("payload.origin", MISSING),
        ("payload.closedRoundId", None),
        ("payload.surprise", 1),
        ("payload.provenance.exposedTo", []),
        (f"{CALL}.toolCallId", "A9E00000-0000-4000-8000-000000000001"),
        (f"{CALL}.startedAt", "2026-11-05T14:20:09Z"),
        (f"{CALL}.duration", "00:00:03.5"),
        (f"{CALL}.result", "x" * 4001),
        (f"{CALL}.arguments", {"a.b": 1}),
        (f"{CALL}.arguments", {"a": [[[[1]]]]}),
        (f"{CALL}.arguments", {"a": [0] * 51}),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_schema_refuses_what_a_default_writer_may_not_store(path, value):
    assert not VALIDATOR.is_valid(changed(path, value))


@given(st.dictionaries(st.text(), json_values, max_size=4))
def test_any_arguments_survive_a_round_trip(arguments):
    payload = codec.record_from_json(changed(f"{CALL}.arguments", arguments)).payload

    assert codec.decode_payload(codec.encode_payload(payload)) == payload
    assert payload.attempts[0].tool_calls[0].arguments == arguments


def test_argument_numbers_read_the_same_however_a_database_spells_them():
    numbers = {"top": 2**63, "nested": [{"big": 10**308, "low": -(2**63), "zero": -0.0}, True]}
    document = changed(f"{CALL}.arguments", numbers)
    before = copy.deepcopy(document)
    wanted = {"top": 2.0**63, "nested": [{"big": 1e308, "low": -(2**63), "zero": 0.0}, True]}

    for payload in (
        codec.record_from_json(document).payload,
        codec.decode_payload(json.dumps(before["payload"])),
    ):
        assert repr(payload.attempts[0].tool_calls[0].arguments) == repr(wanted)
    assert repr(document) == repr(before)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("payload.addedLater", {"a": 1}),
        ("payload.completionScore", 1.0),
        ("payload.closedRoundId", "A9E00000-0000-4000-8000-000000000302"),
        ("payload.provenance.recordedAt", "2026-11-05T15:50:00.000000009+01:30"),
        (f"{CALL}.duration", "0:0:0.042"),
    ],
)
def test_other_spellings_read_as_the_same_record(path, value):
    expect(codec.record_to_json(codec.record_from_json(changed(path, value))), golden())


def test_reading_enforces_no_size_limit():
    record = codec.record_from_json(changed(f"{CALL}.result", "x" * 9000))

    assert record.payload.attempts[0].tool_calls[0].result == "x" * 9000


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("payload.outcome.status", "hunter2' - at `$.hunter2`\n"),
        ("payload.outcome.status", 1),
        ("payload.outcome.evaluatedAt", "hunter2"),
        ("payload.outcome.evaluatedAt", 5),
        ("payload.taskSummary", MISSING),
        ("payload.environment.metadata", {"hunter2": 1}),
        ("columns.payload_version", 2),
        (f"{CALL}.toolCallId", "hunter2"),
        (f"{CALL}.toolName", None),
    ],
)
def test_a_malformed_record_is_refused_by_place_and_never_quoted(path, value):
    with pytest.raises(FormatError, match=path.split(".")[-1]) as caught:
        codec.record_from_json(changed(path, value))

    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "data",
    [b"", b"{}", b'{"taskSummary": "\xff"}', '{"taskSummary": "\ud800"}', '{"a":' + "[" * 100_000],
    ids=["empty", "erased", "bad bytes", "surrogate", "deep"],
)
def test_bytes_that_are_no_payload_raise_a_format_error(data):
    with pytest.raises(FormatError):
        codec.decode_payload(data)


@pytest.mark.parametrize(
    "change", [{"completion_score": float("nan")}, {"task_summary": "\ud800"}, {"task_summary": object()}]
)
def test_what_could_not_be_read_back_is_not_written(change):
    with pytest.raises(FormatError):
        codec.encode_payload(replace(codec.record_from_json(golden()).payload, **change))
