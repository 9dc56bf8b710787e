"""Ranking every wording of a scope at once, with arithmetic on bitmaps.

Bit n of a term's bitmap says whether the wording in slot n holds the term. A number for each wording is
kept as one bitmap for each binary place, so that one operation on integers works on all of them.
"""

from collections.abc import Iterable, Mapping

import msgspec

from agentexperience.core.record.index import BLOCK_SLOTS, SIZE_TERMS, Postings

# Whether a Dice overlap reaches one half is a linear question: a shared term of usual weight
# earns 8 points, and each of the wording's terms costs 2.
_FOR_WEIGHT, _FOR_SHARING = 6, 2
_SIZE_PLACE = 1
_ANY_SET = bytes([0, *[1] * 255])
_PLACES = [[place for place in range(7, -1, -1) if byte >> place & 1] for byte in range(256)]


class Nearest(msgspec.Struct, frozen=True):
    slots: list[int]
    unseen: float = 0.0
    """About the best overlap that a wording which was left out can have."""


def assemble(terms: Iterable[str], postings: Postings) -> dict[str, int]:
    """Join each term's blocks into one bitmap."""
    buffers: dict[str, bytearray] = {}
    for term, block, bits in postings.blocks:
        if term not in buffers:
            buffers[term] = bytearray(postings.state.slots // 8 + 1)
        start = block * BLOCK_SLOTS // 8
        buffers[term][start : start + len(bits)] = bits
    bitmaps = {term: int.from_bytes(buffers.get(term, b""), "little") for term in terms}
    if not postings.lapsed:
        return bitmaps
    lapsed = bytearray(postings.state.slots // 8 + 1)
    for slot in postings.lapsed:
        lapsed[slot // 8] |= 1 << slot % 8
    live = ~int.from_bytes(lapsed, "little")
    return {term: bits & live for term, bits in bitmaps.items()}


def nearest(asked: Mapping[str, float], bitmaps: Mapping[str, int], limit: int) -> Nearest:
    """Find the `limit` wordings that overlap most with the weighted terms, the newest among equals."""
    usual = sum(asked.values()) / len(asked)
    columns: dict[int, list[int]] = {}
    matched = 0
    for term, weight in asked.items():
        if bits := bitmaps[term]:
            matched |= bits
            points = round(_FOR_WEIGHT * weight / usual) + _FOR_SHARING
            for place in range(points.bit_length()):
                if points >> place & 1:
                    columns.setdefault(place, []).append(bits)
    if matched.bit_count() <= limit:
        return Nearest(highest(matched, limit))
    cutoff = 0
    for place, term in enumerate(SIZE_TERMS, _SIZE_PLACE):
        if bits := bitmaps[term]:  # Adding the complement subtracts the size.
            columns.setdefault(place, []).append(bits ^ matched)
            cutoff -= 1 << place

    sure, tied, wanted = 0, matched, limit
    for place, bits in reversed(_added(columns)):
        higher = tied & bits
        count = higher.bit_count()
        if count > wanted:
            tied = higher
            cutoff += 1 << place
        elif count:
            sure |= higher
            tied ^= higher
            wanted -= count
    shared = max(cutoff, 1) / _FOR_WEIGHT
    return Nearest(highest(sure, limit) + highest(tied, wanted), 2 * shared / (len(asked) + shared))


def _added(columns: dict[int, list[int]]) -> list[tuple[int, int]]:
    """Add up columns of bitmaps, as on paper, and return the sum's places from the lowest."""
    places = []
    while columns:
        place = min(columns)
        total, *rest = columns.pop(place)
        while rest:
            second = rest.pop()
            carry = total & second
            total ^= second
            if rest:
                third = rest.pop()
                carry |= total & third
                total ^= third
            if carry:
                columns.setdefault(place + 1, []).append(carry)
        places.append((place, total))
    return places


def highest(bits: int, limit: int) -> list[int]:
    """Return the newest `limit` slots of a bitmap."""
    # Clearing one bit at a time would copy the whole bitmap for each slot.
    data = bits.to_bytes((bits.bit_length() + 7) // 8, "little")
    find, at = data.translate(_ANY_SET).rfind, len(data)
    slots: list[int] = []
    while len(slots) < limit and (at := find(1, 0, at)) >= 0:
        slots += [8 * at + place for place in _PLACES[data[at]]]
    return slots[:limit]
