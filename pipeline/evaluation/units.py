"""The units of matching: single images, or tracks whose image distances are averaged."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from reidfuse.data import Dataset
from reidfuse.data.records import Indices
from reidfuse.data.tracks import encode_labels
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.matching.model import split_probes

POOL_MODES = ("images", "tracks")


@dataclass(frozen=True, eq=False)
class Units:
    """Dataset rows, grouped into units. Unit ``i`` has ``rows[offsets[i] : offsets[i + 1]]``."""

    rows: Indices
    offsets: Indices

    @classmethod
    def from_rows(cls, rows: Indices, unit_ids: np.ndarray | None = None) -> Self:
        """Group `rows` by the result of `assign_unit_ids`. With None, each row is a unit."""
        if unit_ids is None:
            return cls(rows, np.arange(len(rows) + 1))
        rows = rows[np.argsort(unit_ids[rows], kind="stable")]
        return cls(rows, np.append(np.unique(unit_ids[rows], return_index=True)[1], len(rows)))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def first_rows(self) -> Indices:
        """The dataset row of each unit's first image, which has the unit's person and camera."""
        return self.rows[self.offsets[:-1]]

    def split_blocks(self, gallery_image_count: int) -> list[tuple[slice, Units]]:
        """Return the blocks of `split_probes`, extended to whole units, as slices of `rows` and as units."""
        image_starts = [block.start for block in split_probes(len(self.rows), gallery_image_count)]
        blocks = []
        for start, stop in pairwise(np.unique([*self.offsets.searchsorted(image_starts), len(self)])):
            offsets = self.offsets[start : stop + 1]
            block = slice(offsets[0], offsets[-1])
            blocks.append((block, Units(self.rows[block], offsets - offsets[0])))
        return blocks

    def average_columns(self, matrix: np.ndarray) -> np.ndarray:
        """Return the mean of each unit's columns of `matrix`, which has one column for each of `rows`."""
        if len(self) == len(self.rows):
            return matrix
        return np.add.reduceat(matrix, self.offsets[:-1], axis=1, dtype=np.float64) / np.diff(self.offsets)


def check_pool_mode(pool: str) -> None:
    """Raise `InputError` unless `pool` is one of `POOL_MODES`."""
    if pool not in POOL_MODES:
        raise InputError(f"`pool` must be {' or '.join(POOL_MODES)}, got {pool!r}.")


def assign_unit_ids(dataset: Dataset) -> np.ndarray:
    """Return one id for each track, or else each person in a camera, for each row of `dataset`.

    Distractors share a label but not an identity, so a distractor without a track is a separate unit.
    """
    return encode_labels(
        (record.person, record.camera, record.track or (row if record.is_distractor else None))
        for row, record in enumerate(dataset.records)
    )
