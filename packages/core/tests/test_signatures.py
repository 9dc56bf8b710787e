"""The signed bytes, the key ring, and what each kind of signature confirms."""

import json
from base64 import b64encode
from decimal import Decimal
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from agentexperience.core import CONTRACT, ConfidencePolicy, KeyRing, Memory, Scope, Settings, UsageError
from agentexperience.core.block import brief, entries
from agentexperience.core.block.note import note_of
from agentexperience.core.block.policy import BlockPolicy
from agentexperience.core.block.ranked import Ranked
from agentexperience.core.errors import FormatError
from agentexperience.core.record import values as v
from agentexperience.core.record.codec import decode_payload, encode_payload, from_json, to_json
from agentexperience.core.record.note import Note
from agentexperience.core.record.time import Duration, Instant
from agentexperience.core.record.trust import Trust
from agentexperience.core.signing.encoding import content, number
from agentexperience.core.signing.signatures import examine, signature_of, signed

KEY = bytes(3 * i + 1 for i in range(32))
RING = KeyRing({"k1": KEY})
ID, RUN = UUID("11111111-2222-3333-4444-555555555555"), UUID("66666666-7777-8888-9999-aaaaaaaaaaaa")
AT = Instant.parse("2026-01-01T00:00:00Z")
TIMES = {"sequence_number": 0, "started_at": AT, "duration": Duration(0), "result": None, "error": None}
CONTENT_V2 = (
    "01000000067461736B2D31010000000852C3A973756DC3A9010000000100000000010100000004686F737401000000063130"
    "2E302E3001000000096C696E75782D7836340001000000020100000001610100000001310100000006726567696F6E010000"
    "000265750100000001010000000000010000000101000000000100000006726566756E640100000002010000000161010100"
    "000001780100000001620401000000033245300101000000064C6573736F6E01000000010100000002733101000000000001"
    "00000002010000000270310100000002703201000000010100000001770000000000000000010000000A70726F6475636572"
    "2F31"
)
CONTENT_V3 = (
    "01000000067461736B2D31010000000852C3A973756DC3A9010000000100000000010100000004686F737401000000063130"
    "2E302E3001000000096C696E75782D7836340001000000020100000001610100000001310100000006726567696F6E010000"
    "0002657501000000010100000000010000001654696D656F7574457863657074696F6E3A20736C6F77010000000101000000"
    "000100000006726566756E640100000002010000000161010100000001780100000001620401000000033245300100000004"
    "626F6F6D0101000000064C6573736F6E01000000010100000002733101000000000001000000020100000002703101000000"
    "02703201000000010100000001770000000000000000010000000A70726F64756365722F31"
)


def build(*, record={}, payload={}, attempt={}, call={}, reflection={}, environment={}):  # noqa: B006
    """The contract's sample record, with the given members changed."""
    made = v.ToolCall(tool_call_id=ID, tool_name="refund", arguments={"b": 2, "a": "x"}, **TIMES)
    tried = v.Attempt(attempt_id=ID, tool_calls=(replace(made, **call),), **TIMES)
    lesson = v.Reflection(
        reflection_id=ID,
        experience_run_id=RUN,
        lesson="Lesson",
        successful_approaches=("s1",),
        failed_approaches=(),
        preconditions=("p1", "p2"),
        warnings=("w",),
        reuse_guidance=None,
        evidence_ids=(),
        verification_status=v.Verification.VERIFIED,
        completion_score=1,
        verification_rule_version="1",
        producer="producer/1",
        created_at=AT,
    )
    host = v.Environment(
        host_name="host",
        runtime_version="10.0.0",
        operating_system="linux-x64",
        application_version=None,
        metadata={"region": "eu", "a": "1"},
    )
    whole = v.Payload(
        task_summary="Résumé",
        attempts=(replace(tried, **attempt),),
        outcome=v.Outcome(status=v.Verification.VERIFIED, evidence=(), reason=None, evaluated_at=AT),
        completion_score=1,
        reflection=replace(lesson, **reflection),
        environment=replace(host, **environment),
        provenance=v.Provenance(source="s", source_version=None, recorded_at=AT, correlation_id=None),
        origin="Finalized",
    )
    stored = v.Record(
        id=ID,
        source_run_id=RUN,
        scope=Scope("tenant-1", "app-1", "project-1"),
        task_id="task-1",
        status=v.Status.VALIDATED,
        confidence=0.5,
        supporting=1,
        contradictions=0,
        revision=1,
        created_at=AT,
        updated_at=AT,
        payload=replace(whole, **payload),
    )
    return replace(stored, **record)


R = build()
E = build(attempt={"error": "TimeoutException: slow"}, call={"error": "boom"})


def bearing(record, signature):
    return replace(record, payload=replace(record.payload, provenance_signature=signature))


def as_read(record, version, ring=RING):
    record = bearing(record, version and signature_of(RING, record, version))
    return replace(record, trust=examine(ring, record, None).trust)


def test_the_contracts_vectors_are_reproduced():
    assert content(R, 2).hex().upper() == CONTENT_V2
    assert content(E, 3).hex().upper() == CONTENT_V3
    assert [signature_of(RING, *each).value for each in ((R, 1), (R, 2), (E, 3), (E, 4))] == [
        "O6xw22feXJjZw65Ys2a401Moj8g35Neja5M7XMcqKQA=",
        "cVpEdWtWIhrfpCPgcSHCXjdBSeOL2xEGcaBemZcBdyY=",
        "Zrij/wz4zabzQXRboJVAt6pajAegiaes6rshSEd58Rs=",
        "Lck7TuZ46jDUj4MucdC+9l6MNxgf368oH0qOLmn/4oo=",
    ]
    assert list(map(number, (1.50, 1e17, -12000, -0.0))) == ["15E-1", "1E17", "-12E3", "0E0"]


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_written_as_its_exact_value(value):
    digits = number(value).partition("E")[0].lstrip("-")

    assert Decimal(number(value)) == Decimal(json.dumps(value))
    assert digits == (digits.strip("0") or "0")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
ARGUMENTS = st.dictionaries(st.text(), VALUES, max_size=4)


def respelled(value):
    """Write JSON as jsonb does: without exponents, and with the members in another order."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{respelled(value[key])}" for key in reversed(value)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(respelled, value))}]"
    return f"{value:f}" if isinstance(value, Decimal) else json.dumps(value)


@given(ARGUMENTS)
def test_a_signature_survives_the_codec_and_a_respelling(arguments):
    record = build(call={"arguments": arguments})
    record, note = signed(RING, record, note_of(record, BlockPolicy()))
    written = encode_payload(record.payload)

    for text in (written, respelled(json.loads(written, parse_float=Decimal))):
        found = examine(RING, replace(record, payload=decode_payload(text)), from_json(to_json(note), Note))
        assert (found.trust, found.fault) == (Trust(excerpts=False), None)


TEXTS = {
    "record": ["task_id"],
    "payload": ["task_summary", "origin"],
    "attempt": ["error"],
    "call": ["tool_name", "error", "recipe_excerpt"],
    "reflection": ["lesson", "reuse_guidance", "producer", "authorship"],
    "environment": ["host_name", "runtime_version", "operating_system", "application_version"],
}
LISTS = ["successful_approaches", "failed_approaches", "preconditions", "warnings"]
SHOWN = (v.Exposure(experience_id=ID, revision=1),)
CHANGES = st.one_of(
    *(st.tuples(st.just(part), st.sampled_from(names), st.text()) for part, names in TEXTS.items()),
    st.tuples(st.just("reflection"), st.sampled_from(LISTS), st.lists(st.text(), max_size=3).map(tuple)),
    st.tuples(st.sampled_from(["attempt", "call"]), st.just("sequence_number"), st.integers()),
    st.tuples(st.just("record"), st.sampled_from(["id", "source_run_id"]), st.uuids()),
    st.tuples(st.just("call"), st.just("arguments"), ARGUMENTS),
    st.tuples(st.just("environment"), st.just("metadata"), st.dictionaries(st.text(), st.text())),
    st.sampled_from(
        [
            ("record", "scope", Scope("tenant-1", "app-1", "project-1", user="u")),
            ("payload", "closed_round_id", ID),
            ("payload", "reflection", None),
            ("payload", "outcome", replace(R.payload.outcome, status=v.Verification.FAILED)),
            ("payload", "provenance", replace(R.payload.provenance, exposed_to=SHOWN)),
            ("reflection", "authorship", "Model"),
        ]
    ),
)


@given(CHANGES)
def test_any_covered_change_is_detected(change):
    part, name, value = change
    changed = build(**{part: {name: value}})
    changed = replace(changed, payload=decode_payload(encode_payload(changed.payload)))
    ring = KeyRing({"k1": KEY}, trusted_unsigned=[ID], reviewed=[ID], confirm_v1=True)

    trust = examine(ring, bearing(changed, signature_of(RING, R, 4)), None).trust

    assert trust.claims == trust.content == (changed == R)


@pytest.mark.parametrize(
    ("version", "options", "vouches", "confirmed"),
    [
        (None, {}, False, False),
        (None, {"reviewed": [ID]}, False, True),
        (None, {"trusted_unsigned": [str(ID)]}, True, True),
        (1, {}, True, False),
        (1, {"trusted_unsigned": [ID]}, True, False),
        (1, {"reviewed": [ID]}, True, True),
        (1, {"confirm_v1": True}, True, True),
        *((version, {}, True, True) for version in (2, 3, 4)),
    ],
)
def test_what_each_version_and_list_confirms(version, options, vouches, confirmed):
    trust = as_read(E, version, KeyRing({"k1": KEY}, **options)).trust

    assert (trust.claims, trust.content, trust.excerpts) == (vouches, confirmed, version == 4)


def test_what_a_version_leaves_out_is_not_shown():
    record = build(call={"recipe_excerpt": "the recipe"})
    recipes = BlockPolicy(recipe_excerpts=frozenset({"refund"}))
    full = BlockPolicy(detail="full")

    assert ["the recipe" in entries.compact(1, Ranked(as_read(record, n)), recipes) for n in (3, 4)] == [
        False,
        True,
    ]
    assert ["boom" in brief.entry(1, Ranked(as_read(E, n)), full) for n in (2, 3)] == [False, True]
    assert signed(RING, record, note_of(record, full))[0].payload.provenance_signature.algorithm.endswith(
        "v4"
    )


def test_the_contracts_layouts_fence_an_unconfirmed_record_whole():
    ranked = Ranked(as_read(R, None))
    rest = (
        "Tried:\n  - attempt 0: refund [returned] → completed\nWorked: attempt 0 (the final attempt)\n"
        "Lesson: Lesson\n{}Preconditions:\n  - p1\n  - p2\nWarnings:\n  - w\n"
        f"{entries.END_AUTHORED}\n--- END RECORD 1 ---\n"
    )

    assert entries.compact(1, ranked, CONTRACT.block) == (
        "--- RECORD 1 ---\nMatched: no ranking data\nConfidence: 0.50 · Validated\n"
        f"{entries.AUTHORED}\nTask: task-1\nVerification: Verified\n{rest.format('')}"
    )
    assert entries.verbose(1, ranked, CONTRACT.block) == (
        f"--- RECORD 1 ---\nSource: experience {ID}; source run {RUN}; "
        "task given below, with the unconfirmed content\nConfidence: 0.500 (status Validated)\n"
        "Applicability (as ranked at retrieval): score (unavailable) from (none recorded)\n"
        f"{entries.AUTHORED}\nTask: task-1\n"
        "Recorded: learned 2026-01-01T00:00:00Z; last lifecycle activity 2026-01-01T00:00:00Z\n"
        "Environment: host host; runtime 10.0.0; os linux-x64; application version (none recorded); "
        "a 1; region eu\nVerification: Verified\n"
        "Evidence: 0 evidence ID(s); no evidence detail is included.\n"
    ) + rest.format("Reuse guidance: (none recorded)\n")


@pytest.mark.parametrize("value", ["\ud800", json.loads("[" * 65 + "]" * 65)], ids=["surrogate", "deep"])
def test_a_record_without_an_encoding_cannot_be_signed(value):
    with pytest.raises(FormatError):
        signed(RING, build(call={"arguments": {"a": value}}), Note(fingerprint=""))


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({}, {}),
        ({"k 1": KEY}, {}),
        ({"k1": KEY[:31]}, {}),
        ({"k1": KEY.hex()}, {}),
        ({"k1": KEY, "k2": KEY}, {}),
        ({"k1": KEY}, {"current": KEY.hex()}),
        ({"k1": KEY}, {"reviewed": str(ID)}),
    ],
)
def test_a_bad_ring_is_refused_without_its_key(keys, options):
    with pytest.raises(UsageError) as refused:
        KeyRing(keys, **options)

    assert KEY.hex() not in str(refused.value)


def test_the_token_key_may_not_sign():
    with pytest.raises(UsageError, match="token_key"):
        Memory(":memory:", signing=RING, settings=Settings(confidence=ConfidencePolicy(token_key=KEY)))


def test_a_ring_comes_from_the_environment(monkeypatch):
    secret = b64encode(KEY).decode()
    assert KeyRing.from_environment() is None
    monkeypatch.setenv("AGENTEXPERIENCE_REVIEWED", f"{ID}, {RUN}")
    monkeypatch.setenv("AGENTEXPERIENCE_SIGNING_KEYS", f"new:{b64encode(bytes(32)).decode()}, k1:{secret}")

    ring = KeyRing.from_environment()

    assert (repr(ring), ring.reviewed) == ("<KeyRing of 2, signing with 'new'>", {ID, RUN})
    assert as_read(R, 3, ring).trust.content
    for bad in ("", secret, f"k1:{secret}!", f"k1:{secret},k1:{secret}"):
        monkeypatch.setenv("AGENTEXPERIENCE_SIGNING_KEYS", bad)
        with pytest.raises(UsageError, match="ID:BASE64") as refused:
            KeyRing.from_environment()
        assert secret not in str(refused.value)
