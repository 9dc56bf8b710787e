import sys
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core import text

texts = st.text("ab é\x00\x1c\n\u2003\uffff🍰", max_size=40) | st.text()
limits = st.integers(0, 40)


def units(value):
    return sum(2 if character > "\uffff" else 1 for character in value)


def test_white_space_is_the_separators_and_six_controls():
    separators = {
        character
        for character in filter(str.isspace, map(chr, range(sys.maxunicode)))
        if unicodedata.category(character).startswith("Z")
    }

    assert set(text.WHITESPACE) == separators | set("\t\n\v\f\r\x85")
    assert [text.is_blank(each) for each in (None, "", "\u3000\n", "\x1c", "\u200b")] == [1, 1, 1, 0, 0]


@given(texts, limits)
def test_a_prefix_is_the_longest_that_fits(value, limit):
    fitting = [value[:end] for end in range(len(value) + 1) if units(value[:end]) <= limit]

    assert text.length(value) == units(value)
    assert text.prefix(value, limit) == fitting[-1]


@given(texts, limits)
def test_shortened_text_fits_and_text_that_fits_is_untouched(value, limit):
    for shorten in text.clip, text.abridge:
        assert units(shorten(value, limit)) <= limit
        assert (shorten(value, limit) == value) == (units(value) <= limit)


def test_clipping_keeps_the_start_and_abridging_both_ends():
    assert text.clip("ab🍰cd", 4) == "ab…"
    assert text.clip("ab", 0) == ""
    assert text.abridge("start" + "-" * 50 + "end🍰", 15) == "start […] end🍰"


@given(texts)
def test_collapsing_leaves_the_words_one_space_apart(value):
    spaced = "".join(" " if character in text.WHITESPACE else character for character in value)

    assert text.collapse(value) == " ".join(filter(None, spaced.split(" ")))


def test_ordinal_order_puts_a_surrogate_pair_before_the_end_of_the_basic_plane():
    assert sorted(["\uffff", "🍰", "a", "Z"], key=text.ordinal) == ["Z", "a", "🍰", "\uffff"]


@given(st.lists(st.sampled_from(["a", "é", "🍰", "\x00", "\ud800", "\udfff"])).map("".join))
def test_only_what_a_database_refuses_is_replaced(value):
    wanted = "".join(character if character in "aé🍰" else "\ufffd" for character in value)

    assert text.storable(value) == wanted
    assert text.is_storable(value) == (value == wanted)
