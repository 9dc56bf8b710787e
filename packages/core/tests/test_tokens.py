import hmac
import struct
from base64 import urlsafe_b64encode
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core import (
    Authorization,
    ConfidenceEngine,
    ConfidencePolicy,
    Scope,
    Settings,
    UsageError,
)
from agentexperience.core.governance import tokens
from agentexperience.core.governance.tokens import Assessment, TokenFault
from agentexperience.core.record.time import Instant

KEY, SCOPE = b"k" * 32, Scope("t", "a", "p")
ASSESSMENT, RUN, RECORD = (UUID(int=n) for n in (1, 2, 3))
MS, NOW, MONTH = 10_000, 1_772_442_000_000, 30 * 86_400_000

ids = st.integers(1, 2**128 - 1).map(lambda n: UUID(int=n))
names = st.text("abé🍰", min_size=1, max_size=4)


def issue(**changes):
    plain = {
        "assessment_id": ASSESSMENT,
        "reviewer": Authorization.of("ada", SCOPE),
        "scope": SCOPE,
        "run_id": RUN,
        "kind": "Supporting",
        "ids": [RECORD],
        "now": Instant(NOW * MS),
        "lifetime": 60,
    }
    return tokens.issue(KEY, **plain | changes)


def verify(token, key=KEY, **changes):
    plain = {"scope": SCOPE, "run_id": RUN, "reviewer": "ada", "kind": "Supporting", "now": Instant(NOW * MS)}
    return tokens.verify(key, token, **plain | changes)


def signed(version=1, issued=NOW, expiry=NOW + 60_000, kind=0, count=1, records=1):
    body = struct.pack(">B16sqqBB", version, ASSESSMENT.bytes, issued, expiry, kind, count)
    body += RECORD.bytes * records
    bound = b"\1\0\0\0\1t\1\0\0\0\1a\1\0\0\0\1p\0\0\0" + RUN.bytes + b"\0\0\0\3ada"
    mac = hmac.digest(KEY, b"AgentExperience.AssessmentToken/v1\0" + body + bound, "sha256")
    return "aexat1." + urlsafe_b64encode(body + mac).decode().rstrip("=")


@given(
    st.lists(ids, min_size=1, max_size=64, unique=True),
    st.builds(Scope, names, names, names, st.none() | names),
    names,
    st.sampled_from(["Supporting", "Contradicting"]),
    st.integers(1, MONTH),
)
def test_a_token_says_what_it_was_issued_for_until_it_expires(covered, scope, reviewer, kind, lifetime):
    bound = {"scope": scope, "kind": kind}
    token = issue(
        ids=covered, reviewer=Authorization.of(reviewer, scope), lifetime=lifetime / 1000, **bound
    ).token
    end = (NOW + lifetime) * MS

    assert verify(token, reviewer=reviewer, now=end - 1, **bound) == Assessment(ASSESSMENT, tuple(covered))
    assert verify(token, reviewer=reviewer, now=end, **bound) is TokenFault.EXPIRED


@given(st.integers(0, len(signed())), st.integers(0, 3), st.text("AQw_-=+/.\n é", max_size=3))
def test_any_edit_makes_a_token_invalid(at, cut, put):
    token = signed()
    edited = token[:at] + put + token[at + cut :]

    assert verify(edited) == (Assessment(ASSESSMENT, (RECORD,)) if edited == token else TokenFault.INVALID)


@given(st.text(min_size=1) | st.text("AQw_-").map("aexat1.".__add__) | st.binary() | st.integers())
def test_what_is_no_token_is_invalid(text):
    assert verify(text) is TokenFault.INVALID


@pytest.mark.parametrize(
    "other",
    [
        {"key": b"x" * 32},
        {"scope": Scope("t", "a", "p", user="u")},
        {"run_id": RECORD},
        {"reviewer": "Ada"},
        {"kind": "Contradicting"},
    ],
)
def test_a_token_holds_for_nothing_else(other):
    assert verify(issue().token, **other) is TokenFault.INVALID


@pytest.mark.parametrize(
    ("claims", "valid"),
    [
        ({"version": 2}, False),
        ({"kind": 2}, False),
        ({"count": 0, "records": 0}, False),
        ({"count": 65, "records": 65}, False),
        ({"count": 2}, False),
        ({"issued": -1, "expiry": 1}, False),
        ({"expiry": NOW}, False),
        ({"expiry": NOW + MONTH}, True),
        ({"expiry": NOW + MONTH + 1}, False),
        ({"issued": NOW + 300_000, "expiry": NOW + 400_000}, True),
        ({"issued": NOW + 300_001, "expiry": NOW + 400_000}, False),
    ],
)
def test_signed_claims_are_still_checked(claims, valid):
    assert verify(signed(**claims)) == (Assessment(ASSESSMENT, (RECORD,)) if valid else TokenFault.INVALID)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"reviewer": Authorization.of("ada ", SCOPE)}, "reviewer"),
        ({"scope": Scope("other", "a", "p")}, "scope"),
        ({"run_id": UUID(int=0)}, "run_id"),
        ({"kind": "Sideways"}, "kind"),
        ({"ids": []}, "ids"),
        ({"ids": [RECORD, RECORD]}, "ids"),
        ({"ids": [UUID(int=0)]}, "ids"),
        ({"ids": [UUID(int=n + 1) for n in range(65)]}, "ids"),
    ],
)
def test_issuing_names_what_is_wrong(wrong, cause):
    with pytest.raises(UsageError, match=cause):
        issue(**wrong)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mode", "Trust"),
        ("host_trusted", "Ignored"),
        ("engine", max),
        ("token_key", b"k" * 31),
        ("token_key", "k" * 32),
        ("token_lifetime", 0),
        ("token_lifetime", float("nan")),
        ("token_lifetime", 30 * 86_400 + 1),
    ],
)
def test_a_wrong_policy_is_refused(name, value):
    with pytest.raises(UsageError, match=name):
        ConfidencePolicy(**{name: value})


@pytest.mark.parametrize("rule_id", ["", "a/b", "a\n", "a" * 65, "reuse-heuristic"])
def test_an_engine_needs_a_plain_name_of_its_own(rule_id):
    with pytest.raises(UsageError, match="rule_id"):
        ConfidenceEngine(rule_id=rule_id, rule_version="1", score=max)


@pytest.mark.parametrize("show", [repr, str])
def test_neither_key_nor_token_is_printed(show):
    assert "kkkk" not in show(Settings(confidence=ConfidencePolicy(token_key=KEY)))
    assert "aexat1" not in show(issue())
