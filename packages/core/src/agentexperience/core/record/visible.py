"""Take out of a text what a person reviewing it could not see."""

from unicodedata import category

from agentexperience.core.text import WHITESPACE

_UNSEEN_CATEGORIES = frozenset({"Cc", "Cf", "Co", "Cn", "Cs", "Zl", "Zp"})
_FILLERS = "\u034f\u115f\u1160\u3164\uffa0\u2800"
_MARKS_IN_A_ROW = 4


def _is_unseen(character: str) -> bool:
    return (
        category(character) in _UNSEEN_CATEGORIES
        or character in _FILLERS
        or "\ufe00" <= character <= "\ufe0f"
        or "\U000e0100" <= character <= "\U000e01ef"
    )


def _without_piled_marks(text: str, marks: set[str]) -> str:
    kept = []
    run = 0
    for character in text:
        run = run + 1 if character in marks else 0
        if run <= _MARKS_IN_A_ROW:
            kept.append(character)
    return "".join(kept)


def visible(text: str, *, deleting: bool = False) -> str:
    """Make each invisible character a space, and keep at most four combining marks in a row.

    With `deleting`, those that are not white space are removed instead, which rejoins a split word.
    """
    if text.isascii() and text.isprintable():
        return text
    characters = set(text)
    unseen = set(filter(_is_unseen, characters))
    if unseen:
        text = text.translate({ord(c): None if deleting and c not in WHITESPACE else " " for c in unseen})
    marks = {c for c in characters - unseen if category(c)[0] == "M"}
    return _without_piled_marks(text, marks) if marks else text
