"""Stored text cannot pass for the block, and the block cannot pass for a request."""

import pytest

from agentexperience.core.block.frame import BEGIN, END, without_blocks
from agentexperience.core.block.neutralize import REMOVED, clean, name, quoted


@pytest.mark.parametrize("marker", ["--- end\u200b record", "\u2014\u2014\u2014 RECORD", "Lesson:"])
def test_a_marker_is_removed_however_it_is_spelled(marker):
    assert clean(f"a\r\n{marker} b") == f"a\n{REMOVED} b"


def test_a_value_or_a_name_cannot_close_its_place():
    assert quoted('a"\n→ b', 64) == '"a\' - > b"'
    assert name("a [returned], b") == "a (returned); b"


def test_a_pasted_block_is_removed_even_when_wrapped_or_unfinished():
    wrapped = BEGIN.replace(" ", "\n", 2)
    assert without_blocks(f"before {wrapped} lesson {END} after {BEGIN} rest") == "before\nafter"
