"""The two-stage search of a large gallery: a scan of 8-bit codes, and exact distances for the nearest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reidfuse.pipeline.gallery.codec import Codec
from reidfuse.pipeline.matching.gallery_index import GalleryIndex
from reidfuse.pipeline.matching.model import Encodings, get_cameras, select_rows, split_probes

EXTRA_CANDIDATES = 100

BlobReader = Callable[[Sequence[int]], dict[int, bytes]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ScanIndex(GalleryIndex):
    """An index that estimates all distances from codes, and recomputes the smallest from the file.

    `encodings` is empty. `rows` holds the indices of the searched entries in the concatenated `code_blocks`.
    """

    codec: Codec
    code_blocks: Sequence[np.ndarray]
    rows: NDArray[np.intp]
    entry_ids: NDArray[np.int64]
    entry_cameras: NDArray[np.str_]
    read_blobs: BlobReader

    @cached_property
    def cameras(self) -> NDArray[np.str_]:
        return self.entry_cameras

    def _iter_distance_blocks(self, probes: Encodings) -> Iterator[np.ndarray]:
        cameras, code_count = np.array(get_cameras(probes)), sum(map(len, self.code_blocks))
        for block in split_probes(len(cameras), code_count):
            distances = self.codec.estimate_distances(select_rows(probes, block), self.code_blocks)
            distances = distances if len(self.rows) == code_count else distances[:, self.rows]
            yield self.model.camera_offset.apply(distances, cameras[block], self.cameras)

    def _load_encodings(self, indices: NDArray[np.intp]) -> tuple[NDArray[np.intp], Encodings]:
        blobs = self.read_blobs(self.entry_ids[indices].tolist())
        # Another process may have removed an entry since the snapshot was taken.
        indices = np.sort(indices[np.isin(self.entry_ids[indices], list(blobs))])
        ordered_blobs = [blobs[entry_id] for entry_id in self.entry_ids[indices].tolist()]
        return indices, self.codec.unpack_encodings(ordered_blobs, self.cameras[indices]) if blobs else {}

    def _select_matches(
        self, row: np.ndarray, probes: Encodings, probe_rows: slice, top: int, by_person: bool
    ) -> NDArray[np.intp]:
        candidate_count = 2 * top + EXTRA_CANDIDATES
        candidates = self._select_nearest(row, candidate_count, by_person=False)
        if by_person:
            candidates = np.union1d(candidates, self._select_nearest(row, candidate_count, by_person=True))
        candidates, encodings = self._load_encodings(candidates)
        if not len(candidates):
            return candidates
        distances = self.model.compute_distances(select_rows(probes, probe_rows), encodings)
        row[candidates] = distances.mean(axis=0)
        ranked_indices = candidates[np.argsort(row[candidates], kind="stable")]
        if by_person:
            ranked_indices = ranked_indices[
                np.sort(np.unique(self.person_ids[ranked_indices], return_index=True)[1])
            ]
        return ranked_indices[:top]
