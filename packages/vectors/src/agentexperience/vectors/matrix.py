"""The vectors of one scope and model, in memory, in cells so that a search can pass most of them by."""

import bisect
import copy
import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from agentexperience.core.record.vectors import BACKGROUND_SAMPLE

type Floats = NDArray[np.float32]
type Row = tuple[int, int, bytes]
"""A record's number, its lesson and its vector."""

STORED = np.dtype("<f4")
EXACT_UP_TO = 4000
"""A scope of no more vectors is always searched whole."""

_LEAST_DEPTH = 1500
_TRIALS, _TRIAL_NEIGHBOURS, _TRIAL_RECALL = 512, 32, 0.987
_CELLS_PER_ROOT = 2
_TRAINING_PER_CELL, _TRAINING_ROUNDS = 40, 6
_BATCH = 512
_ROW_BYTES, _CELL_BYTES = 34, 600
"""What is kept for each vector beside its components, and for each cell."""


def units(blobs: Sequence[bytes]) -> Floats:
    """Decode vectors and scale them to length 1. A zero vector stays zero."""
    return _scaled(np.frombuffer(b"".join(blobs), STORED).reshape(len(blobs), -1))


def batches[T](items: Iterable[T]) -> Iterator[tuple[T, ...]]:
    return batched(items, _BATCH, strict=False)


def _scaled(vectors: Floats) -> Floats:
    wide = vectors.astype(np.float64)  # The square of a 32-bit float may not fit in one.
    norms = np.sqrt(np.einsum("ij,ij->i", wide, wide))[:, None]
    scaled: Floats = (wide / np.where(norms, norms, 1)).astype(np.float32)
    return scaled


class _Cell(NamedTuple):
    """Never changed, so that another thread may read it."""

    records: NDArray[np.int64]
    lessons: NDArray[np.int64]
    units: Floats

    def only(self, rows: NDArray[np.bool_] | list[int]) -> _Cell:
        return _Cell(self.records[rows], self.lessons[rows], self.units[rows])


def _joined(cells: Iterable[_Cell]) -> _Cell:
    return _Cell(*map(np.concatenate, zip(*cells, strict=True)))


class Matrix:
    """For one thread at a time."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension
        self._empty = _Cell(
            np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, dimension), np.float32)
        )
        self._cells: list[_Cell] = []
        self._centres: Floats | None = None
        self._depth = _LEAST_DEPTH
        self._changes = 0
        self._clustered_at = 0
        # In order, each beside its cell and its row there. A dict would outweigh a narrow vector.
        self._records, self._homes, self._rows = array("q"), array("i"), array("i")
        self._sample_sum = np.zeros(dimension)

    def __len__(self) -> int:
        return len(self._records)

    @property
    def sampled(self) -> int:
        return min(len(self), BACKGROUND_SAMPLE)

    @property
    def bytes(self) -> int:
        vector = STORED.itemsize * self.dimension
        return (len(self) + 32) * (vector + _ROW_BYTES) + len(self._cells) * (vector + _CELL_BYTES)

    @property
    def wants_clustering(self) -> bool:
        """Whether it is large, and has seen as many changes as it had vectors when last clustered."""
        return len(self) > EXACT_UP_TO and self._changes >= self._clustered_at

    def update(self, gone: Collection[int], rows: Iterable[Row]) -> None:
        """Drop the records that are `gone`, then add `rows`."""
        sample = set(self._records[-BACKGROUND_SAMPLE:])
        self._sample_sum -= self._units(sample.intersection(gone)).sum(axis=0, dtype=np.float64)
        sample.difference_update(gone)
        self._drop(self._held(gone))
        for batch in batches(rows):
            records, lessons, blobs = zip(*batch, strict=True)
            for record in records:
                place = self._place(record)
                self._records.insert(place, record)
                self._homes.insert(place, 0)  # `_add` fills in these two.
                self._rows.insert(place, 0)
            self._add(_Cell(np.array(records, np.int64), np.array(lessons, np.int64), units(blobs)))
            self._changes += len(batch)
        newest = set(self._records[-BACKGROUND_SAMPLE:])
        self._sample_sum -= self._units(sample - newest).sum(axis=0, dtype=np.float64)
        self._sample_sum += self._units(newest - sample).sum(axis=0, dtype=np.float64)

    def background(self, unit: Floats) -> float:
        return float(self._sample_sum @ unit) / self.sampled

    def cosines(self, unit: Floats, records: Iterable[int]) -> dict[int, float]:
        held = self._held(records)
        return dict(zip(held, (self._units(held) @ unit).tolist(), strict=True))

    def nearest(self, unit: Floats, limit: int, skip_lessons: Sequence[int]) -> dict[int, float]:
        """Return the nearest records' cosines, the highest first."""
        scores, records = [], []
        wanted = math.inf
        if self._centres is None or len(self) <= EXACT_UP_TO:
            order = list(range(len(self._cells)))
        else:
            order = np.argsort(-self._centres.dot(unit)).tolist()
            wanted = self._depth * max(1, len(self) / self._clustered_at) * max(1, limit / _TRIAL_NEIGHBOURS)
        skipped = np.sort(np.array(skip_lessons, np.int64))
        for number in order:
            cell = self._cells[number]
            cosines, owners = cell.units.dot(unit), cell.records
            if skip_lessons:
                kept = skipped.take(skipped.searchsorted(cell.lessons), mode="clip") != cell.lessons
                cosines, owners = cosines[kept], owners[kept]
            scores.append(cosines)
            records.append(owners)
            wanted -= len(owners)
            if wanted <= 0:
                break
        cosines, owners = np.concatenate(scores), np.concatenate(records)
        if len(cosines) > limit:
            close = np.flatnonzero(cosines >= np.partition(cosines, -limit)[-limit])
            cosines, owners = cosines[close], owners[close]
        best = np.lexsort((-owners, -cosines))[:limit]
        return dict(zip(owners[best].tolist(), cosines[best].tolist(), strict=True))

    def copy(self) -> Matrix:
        """Return a matrix that shares only what never changes."""
        twin = copy.copy(self)
        twin._cells, twin._sample_sum = self._cells.copy(), self._sample_sum.copy()
        twin._records, twin._homes, twin._rows = self._records[:], self._homes[:], self._rows[:]
        return twin

    def cluster(self, wanted: Callable[[], bool]) -> None:
        """Gather similar vectors in the same cells, by spherical k-means, unless it stops being `wanted`."""
        whole, random = _joined(self._cells), np.random.default_rng(0)
        count = int(_CELLS_PER_ROOT * math.sqrt(len(self)))
        drawn = whole.units[random.permutation(len(self))[: _TRIALS + count * _TRAINING_PER_CELL]]
        trials, training = drawn[:_TRIALS], drawn[_TRIALS:]
        centres = training[:count]
        for _ in range(_TRAINING_ROUNDS):
            if not wanted():
                return
            groups = _groups(training, centres).values()
            centres = _scaled(np.array([training[rows].sum(axis=0) for rows in groups]))
        homes = _groups(whole.units, centres)
        self._centres, self._cells = centres[list(homes)], [self._empty] * len(homes)
        for number, rows in enumerate(homes.values()):
            self._extend(number, whole.only(rows))
        self._depth = max(_LEAST_DEPTH, _depth_needed(trials, whole.units, self._centres, [*homes.values()]))
        self._clustered_at, self._changes = len(self), 0

    def _place(self, record: int) -> int:
        return bisect.bisect_left(self._records, record)

    def _held(self, records: Iterable[int]) -> list[int]:
        known = self._records
        return [each for each in records if (at := bisect.bisect(known, each)) and known[at - 1] == each]

    def _units(self, records: Iterable[int]) -> Floats:
        places = map(self._place, records)
        found = [self._cells[self._homes[place]].units[self._rows[place]] for place in places]
        return np.array(found) if found else self._empty.units

    def _add(self, new: _Cell) -> None:
        if self._centres is not None:
            for number, rows in _groups(new.units, self._centres).items():
                self._extend(number, new.only(rows))
            return
        if not self._cells or len(self._cells[-1].records) >= _BATCH:
            self._cells.append(self._empty)
        self._extend(len(self._cells) - 1, new)

    def _extend(self, number: int, new: _Cell) -> None:
        start = len(self._cells[number].records)
        self._cells[number] = _joined([self._cells[number], new])
        for row, record in enumerate(new.records.tolist(), start):
            place = self._place(record)
            self._homes[place], self._rows[place] = number, row

    def _drop(self, records: Sequence[int]) -> None:
        homes = set()
        for record in records:
            place = self._place(record)
            homes.add(self._homes[place])
            del self._records[place], self._homes[place], self._rows[place]
        for number in homes:
            cell, self._cells[number] = self._cells[number], self._empty
            self._extend(number, cell.only(~np.isin(cell.records, records)))


def _groups(vectors: Floats, centres: Floats) -> dict[int, list[int]]:
    """Return for each centre the rows that are nearest to it."""
    groups = defaultdict(list)
    for start in range(0, len(vectors), _BATCH):
        homes = (vectors[start : start + _BATCH] @ centres.T).argmax(axis=1)
        for row, home in enumerate(homes.tolist(), start):
            groups[home].append(row)
    return groups


def _depth_needed(trials: Floats, vectors: Floats, centres: Floats, cells: Sequence[list[int]]) -> int:
    """Measure how many vectors a search must compare to miss almost none of the nearest.

    That depends on the data: vectors that form no clusters end up being searched whole.
    """
    sizes, homes = np.array(list(map(len, cells))), np.empty(len(vectors), np.int64)
    for number, rows in enumerate(cells):
        homes[rows] = number
    depths, passed = [], np.empty_like(sizes)
    for some in np.array_split(trials, 16):
        for cosines, order in zip(some @ vectors.T, np.argsort(-some @ centres.T), strict=True):
            passed[order] = sizes[order].cumsum() - sizes[order]
            depths.append(passed[homes[np.argpartition(cosines, -_TRIAL_NEIGHBOURS)[-_TRIAL_NEIGHBOURS:]]])
    return int(np.quantile(depths, _TRIAL_RECALL)) + 1
