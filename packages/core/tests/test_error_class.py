import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core.record.error_class import (
    UNCLASSIFIED,
    error_class,
    first_token,
    safe_class,
    tokens,
)

PIECES = ["exit", "code", "HTTP", "status", "404", "3", "-", ":", " ", " ", "\n", "é", "\u2003", "🍰"]
errors = st.lists(st.sampled_from([*PIECES, "Key", "Error", "ENOENT", "timed", "out"])).map("".join)


@pytest.mark.parametrize(
    ("error", "wanted"),
    [
        (None, UNCLASSIFIED),
        ("Error: it broke", UNCLASSIFIED),
        ("Exited with code = -09", "exit -09"),
        ("exit 1234567", UNCLASSIFIED),
        ("exit\u2003 2", "exit 2"),
        ("exit\x1c2", UNCLASSIFIED),
        ("ex\u0131t 2, \u017ftatus 404", UNCLASSIFIED),
        ("éexit 2, exit 3\u200d", UNCLASSIFIED),
        ("\U0001d400exit 2²", "exit 2"),
        ("http/1.1 503, Status Code: 429", "HTTP 503, status 429"),
        ("xStatus code does not indicate success: 404", "HTTP 404"),
        ("EWHAT ENOENT ENOENT", "ENOENT"),
        ("time\u00a0out", UNCLASSIFIED),
        ("timed\u00a0out", "Timeout"),
        ("time-out EIO EPERM exit 1 ReadTimeoutError", "EIO, EPERM, exit 1"),
        ("A" * 35 + "Error", "A" * 35 + "Error"),
        ("A" * 36 + "Error", UNCLASSIFIED),
        ("🍰" * 4093 + "exit 12", "exit 1"),
        ("exit" + " " * 9000 + "1", UNCLASSIFIED),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_an_error_is_named_by_its_first_three_tokens(error, wanted):
    assert error_class(error) == wanted


@given(errors | st.text())
def test_a_class_is_its_own_class(error):
    named = error_class(error)

    assert error_class(named) == named
    assert first_token(named) == (*tokens(error), UNCLASSIFIED)[0]


@pytest.mark.parametrize(
    ("error", "wanted"),
    [
        ("SendMoneyToBobError then KeyError", "KeyError"),
        ("exit 123456, exit -1, exit 256, exit 007", "exit 7"),
        ("AError BError CError status=404", "status 404"),
        ("HTTP 500", "HTTP 500"),
        ("open: EACCES", "EACCES"),
        ("it timed out", "Timeout"),
        ("no such customer", None),
    ],
)
def test_the_safe_class_is_the_first_token_from_a_closed_set(error, wanted):
    assert safe_class(error) == wanted


@given(errors, errors)
def test_a_planted_name_never_becomes_the_safe_class(before, after):
    assert "Planted" not in (safe_class(f"{before} PlantedError {after}") or "")
