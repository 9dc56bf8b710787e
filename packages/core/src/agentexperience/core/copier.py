"""Moving every scope's records, with their history, from the embedded store to the shared one."""

from collections.abc import Callable
from uuid import UUID

import msgspec

from agentexperience.core.errors import UsageError
from agentexperience.core.identity import Authorization, Scope
from agentexperience.core.memory import Memory
from agentexperience.core.ports import Access, CopySource, CopyTarget
from agentexperience.core.recall.indexing import entry_for

_BATCH = 200


class CopyReport(msgspec.Struct, kw_only=True):
    scopes: int = 0
    copied: int = 0
    already_there: int = 0
    differing: int = 0
    """Records that the target holds at another revision, or that only one side erased. It keeps its own."""


async def copy_records(
    source: Memory,
    target: Memory,
    *,
    scope: Scope | None = None,
    progress: Callable[[CopyReport], object] | None = None,
) -> CopyReport:
    """Copy one scope, or all. The source is not changed, and copying again adds only what is missing."""
    reader, writer, settings = source.store, target.store, target.settings
    if not isinstance(reader, CopySource) or not isinstance(writer, CopyTarget):
        raise UsageError("records are copied from a SQLite database to a PostgreSQL one")
    report = CopyReport()
    for each in [scope] if scope else await reader.scopes():
        access, after = Access(Authorization.of("copy", each), each), None
        report.scopes += 1
        while True:
            batch, history = await reader.archive(each, after, _BATCH)
            entries = [
                entry_for(n.record, n.note, (), settings.block, settings.selection.fold) for n in batch
            ]
            written = await writer.restore(access, entries, history)
            kept = [noted.record for noted, new in zip(batch, written, strict=True) if not new]
            there = await target.store.get(access, [record.id for record in kept]) if kept else {}
            same = sum(r.id in there and there[r.id].record.revision == r.revision for r in kept)
            report.copied += sum(written)
            report.already_there += same
            report.differing += len(kept) - same
            if erased := [UUID(row["experience_id"]) for row in history["experience_records"]]:
                report.differing += len(await target.store.get(access, erased))
            if progress is not None:
                progress(report)
            if len(batch) < _BATCH:
                break
            after = batch[-1].record
    return report
