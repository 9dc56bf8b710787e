"""The contract's sanitization keeps what it allows, and refuses what breaks a limit."""

import pytest

from agentexperience.core.capture.sanitize import Rejection, SanitizationPolicy, sanitize_arguments


def test_allowed_and_secret_names_apply_at_every_depth():
    policy = SanitizationPolicy(allowed=frozenset({"a"}))
    given = {"a": [{"a": 1, "b": float("nan"), "TOKEN": {"x": 1}}, object()], "to\u212aen": "x"}
    assert sanitize_arguments(given, policy) == {"a": [{"a": 1, "TOKEN": ""}]}


@pytest.mark.parametrize(
    ("within", "past"),
    [
        ({"a": [0] * 50}, {"a": [0] * 51}),
        ({"a": [[[0]]]}, {"a": [[[[0]]]]}),
        ({"😀" * 50: 0}, {"😀" * 51: 0}),
        ({"a": 10**308}, {"a": 10**309}),
        ({"a_b": 0}, {"a.b": 0}),
    ],
)
def test_a_limit_may_be_reached_and_not_passed(within, past):
    assert sanitize_arguments(within, SanitizationPolicy()) == within
    assert isinstance(sanitize_arguments(past, SanitizationPolicy()), Rejection)
