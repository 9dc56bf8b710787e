from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core.capture.secret_text import _NAME_HINTS, _SHAPES, may_hold_secret

HINTS = (*_NAME_HINTS, *_SHAPES)
PIECES = [piece for hint in HINTS for piece in (hint[:-1], hint[1:], hint[0], hint[-1])]


@given(st.text(max_size=20), st.text(max_size=20), st.sampled_from([6, 200]))
def test_no_hint_is_missed_wherever_it_stands(before, after, padding):
    gap = " " * padding
    for hint in HINTS:
        assert all(map(may_hold_secret, (hint + after + gap, gap + before + hint, gap + hint.upper())))


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_only_a_whole_hint_makes_a_text_suspect(text):
    assert may_hold_secret("......" + text) == any(hint.lower() in text.lower() for hint in HINTS)
