"""How much of a record, as it was just read, is known to be what was finalized."""

import msgspec


class Trust(msgspec.Struct, frozen=True, kw_only=True):
    """It is never stored. Without a key ring, everything is taken as it stands."""

    claims: bool = True
    """Its origin, closed round and exposures, by which it vouches for its run."""
    content: bool = True
    """Its task, calls and reflection. Without this, the record is unconfirmed."""
    errors: bool = True
    """The text of its errors."""
    excerpts: bool = True
    results: bool = True
    """Its results and its evidence, which only a note's signature covers."""
