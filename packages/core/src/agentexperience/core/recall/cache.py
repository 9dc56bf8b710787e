"""The bitmaps of recently asked terms, kept so that most recalls need not read them.

Every search brings back the index's state and its newest wordings, so nothing here goes stale unseen.
"""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from agentexperience.core.identity import Scope
from agentexperience.core.record.index import CATCH_UP, Found, IndexState, posted

_MAX_BYTES = 32 * 2**20
_ENTRY_BYTES = 150


@dataclass(slots=True)
class View:
    """Some terms' bitmaps, each complete up to `state`."""

    state: IndexState
    bitmaps: dict[str, int] = field(default_factory=dict)

    def advance(self, found: Found, since: int) -> bool:
        """Take in the wordings that a search returned from slot `since` on; False if they are not enough."""
        state = found.state
        if state == self.state:
            return True
        if (
            state.epoch != self.state.epoch
            or not since <= self.state.slots <= state.slots <= since + CATCH_UP
        ):
            return False
        for candidate in found.candidates:
            if candidate.slot >= self.state.slots:
                for term in posted(candidate.terms.split(" ")):
                    if term in self.bitmaps:
                        self.bitmaps[term] |= 1 << candidate.slot
        self.state = state
        return True


class BitmapCache:
    """At most about 32 MB, shared by a memory's scopes. The scope that was used longest ago goes first."""

    def __init__(self) -> None:
        self._views: dict[Scope, View] = {}
        self._sizes: dict[Scope, int] = {}
        self._bytes = 0
        self._lock = threading.Lock()

    def view(self, scope: Scope, terms: Collection[str]) -> View | None:
        """Copy out what is known of the terms."""
        with self._lock:
            known = self._views.pop(scope, None)
            if known is None:
                return None
            self._views[scope] = known
            return View(known.state, {term: known.bitmaps[term] for term in terms if term in known.bitmaps})

    def keep(self, scope: Scope, state: IndexState, bitmaps: Mapping[str, int]) -> None:
        """Add bitmaps that were read at `state`."""
        with self._lock:
            known = self._views.get(scope)
            if known is None or known.state.epoch != state.epoch:
                known = self._views[scope] = View(state)
            if state.slots >= known.state.slots:
                known.bitmaps.update(bitmaps)
            self._weigh(scope, known)

    def advance(self, scope: Scope, found: Found, since: int) -> None:
        with self._lock:
            known = self._views.get(scope)
            if known is None or known.state == found.state:
                return
            # Another search may have brought the view further since this one began.
            overtaken = (
                known.state.epoch == found.state.epoch and since <= found.state.slots < known.state.slots
            )
            if overtaken or known.advance(found, since):
                self._weigh(scope, known)
            else:
                self._drop(scope)

    def _weigh(self, scope: Scope, view: View) -> None:
        size = (len(view.bitmaps) + 3) * (view.state.slots // 8 + _ENTRY_BYTES)
        self._bytes += size - self._sizes.get(scope, 0)
        self._sizes[scope] = size
        while self._bytes > _MAX_BYTES:
            self._drop(next(iter(self._views)))

    def _drop(self, scope: Scope) -> None:
        del self._views[scope]
        self._bytes -= self._sizes.pop(scope)
