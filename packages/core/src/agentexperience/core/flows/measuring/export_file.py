"""Writing an export to a Markdown file."""

import asyncio
import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from agentexperience.core.benefit import markdown
from agentexperience.core.benefit.export import Sink, Sync
from agentexperience.core.errors import UsageError
from agentexperience.core.text import is_blank

_LARGEST_OLD = 64_000_000


def markdown_sink(path: object, over_any: bool) -> Sink:
    if not isinstance(path, str | os.PathLike) or is_blank(os.fspath(path)):
        raise UsageError("export needs a file's path, or a function that takes the lessons")
    target = Path(path)
    return lambda whole: asyncio.to_thread(
        _rewrite, target, markdown.document(whole.scope, whole.lessons, whole.exported_at), over_any
    )


def _old_text(target: Path) -> str:
    if not target.exists():
        return ""
    if not target.is_file() or target.stat().st_size > _LARGEST_OLD:
        raise UsageError(
            f"{target} is not a file of at most {_LARGEST_OLD:,} bytes, so it was left alone: name another"
        )
    return target.read_bytes().decode(errors="replace")


def _rewrite(target: Path, text: str, over_any: bool) -> Sync:
    """Replace a file so that a reader, or a crash, finds either all of the old one or all of the new."""
    old = _old_text(target)
    if not (over_any or is_blank(old) or markdown.is_export(old)):
        raise UsageError(f"{target} is not an earlier export, so it was left alone: name another file")
    real = target.resolve()  # Replace a symlink's target, not the link.
    temporary = real.with_name(f".{uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            with suppress(OSError):  # There may be no old file, or no modes on this file system.
                shutil.copymode(real, temporary)
            file.write(text.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(real)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(target)) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
    return markdown.changes(old, text)
