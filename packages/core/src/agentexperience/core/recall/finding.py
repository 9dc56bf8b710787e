"""The words by which a person finds a record in the listing."""

from agentexperience.core.errors import UsageError
from agentexperience.core.recall.summary import summary
from agentexperience.core.recall.terms import every_term
from agentexperience.core.record.values import Record
from agentexperience.core.text import is_blank, storable

_LONGEST = 200


def asked(search: str | None) -> str | None:
    """Check a search. A blank one is none."""
    if search is None:
        return None
    if not isinstance(search, str) or len(search) > _LONGEST:
        raise UsageError(f"search must be text of at most {_LONGEST} characters")
    return None if is_blank(search) else storable(search)


def words_of(record: Record) -> list[str]:
    """Return the terms of the text that the contract's own index holds."""
    reflection = record.payload.reflection
    return every_term(
        summary(record.task_id, record.payload.task_summary, reflection.lesson if reflection else None)
    )
