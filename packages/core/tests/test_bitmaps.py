from hypothesis import given
from hypothesis import strategies as st

from agentexperience.core.recall.bitmaps import assemble, nearest
from agentexperience.core.record.index import BLOCK_SLOTS, SIZE_TERMS, IndexState, Postings, posted

LETTERS = "abcdefghijkl"
wordings = st.lists(st.sets(st.sampled_from(LETTERS), min_size=1), max_size=40)


@given(wordings, st.sets(st.sampled_from(LETTERS), min_size=1), st.integers(1, 10))
def test_bitmap_arithmetic_ranks_as_counting_one_wording_at_a_time_does(stored, asked, limit):
    bitmaps = dict.fromkeys([*LETTERS, *SIZE_TERMS], 0)
    for slot, terms in enumerate(stored):
        for term in posted(list(terms)):
            bitmaps[term] |= 1 << slot
    points = [
        (8 * len(terms & asked) - 2 * len(terms), slot) for slot, terms in enumerate(stored) if terms & asked
    ]

    found = nearest(dict.fromkeys(asked, 1.0), bitmaps, limit)

    assert sorted(found.slots) == sorted(slot for _, slot in sorted(points)[-limit:])
    assert bool(found.unseen) == (len(points) > limit)


def test_blocks_are_joined_at_their_slots():
    postings = Postings(IndexState(1, 2 * BLOCK_SLOTS + 9, 2), [("a", 2, b"\x00\x01"), ("a", 0, b"\x02")])

    assert assemble("ab", postings) == {"a": 2 | 1 << (2 * BLOCK_SLOTS + 8), "b": 0}
