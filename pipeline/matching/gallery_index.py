"""An in-memory gallery, and top-k search in it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data import ImageLike, Record
from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_integer
from reidfuse.fusion import GalleryCalibration
from reidfuse.fusion.gallery_statistics import sample_persons
from reidfuse.fusion.search_calibration import MIN_GALLERY_SIZE, pool_rows
from reidfuse.pipeline.matching.labels import normalize_labels
from reidfuse.pipeline.matching.model import Encodings, FittedModel, get_cameras, select_rows

# Relative to the difference between the distances of a probe to itself and to its nearest impostors.
DUPLICATE_TOLERANCE = 1e-3
SELF_DISTANCE_BLOCK_SIZE = 32


@dataclass(frozen=True)
class Match:
    """A gallery image in a search result.

    Attributes
    ----------
    index : int
        Its index in the images of `Matcher.index`, or its id in a `Gallery`.
    path : str or None
        None if the image was given as pixels.
    person : str or None
        None if it has no label.
    distance : float
        Smaller is closer.
    probability : float or None
        The probability that this pair shows the same person, at even prior odds. None if the model is not
        calibrated, or if the gallery has fewer than 30 images and they are unlike the training images.
    accepted : bool or None
        Whether `distance` is below the threshold for `false_accept`. None if that was not given.
    """

    index: int
    path: str | None
    person: str | None
    distance: float
    probability: float | None
    accepted: bool | None


@dataclass(frozen=True, eq=False)
class GalleryIndex:
    """The labels of gallery images and their encodings by `model`. It stores no pixels."""

    model: FittedModel
    paths: Sequence[str | None]
    persons: Sequence[str | None]
    encodings: Encodings
    _calibrations: dict[tuple[str, ...], GalleryCalibration] = field(default_factory=dict, init=False)

    @classmethod
    def from_images(
        cls, model: FittedModel, images: Sequence[ImageLike], persons: ArrayLike | None, encodings: Encodings
    ) -> Self:
        """Build the index of `images`. None, NaN and "" in `persons` are missing labels."""
        labels = [""] * len(images) if persons is None else normalize_labels(persons).tolist()
        person_names = [label or None for label in labels]
        return cls(model, [_get_path(image) for image in images], person_names, encodings)

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def cameras(self) -> NDArray[np.str_]:
        """The camera of each image. The empty string is an unknown camera."""
        return np.array(get_cameras(self.encodings))

    @cached_property
    def is_calibrated(self) -> bool:
        """Whether searches in this gallery have probabilities and thresholds."""
        compute_distances = partial(self.model.compute_distances, self.encodings, self.encodings)
        return self.model.calibration.supports_gallery(self.person_ids, self.cameras, compute_distances)

    @cached_property
    def person_ids(self) -> NDArray[np.intp]:
        """An integer for each image's person. Each unlabelled image gets a distinct one."""
        first_index_by_person: dict[object, int] = {None: -1, "": -1}
        ids = np.fromiter(map(first_index_by_person.setdefault, self.persons, count(), strict=False), np.intp)
        return np.where(ids < 0, np.arange(len(ids)), ids)

    def search(
        self, probes: Encodings, *, top: int, false_accept: float | None, by_person: bool, same_person: bool
    ) -> list[list[Match]]:
        """Return the nearest matches of encoded probes. The parameters are those of `Matcher.search`."""
        if false_accept is not None:
            self._check_false_accept(false_accept)
        cameras = get_cameras(probes)
        rows = (row for block in self._iter_distance_blocks(probes) for row in block)
        queries: Iterable[tuple[np.ndarray, float, tuple[str, ...]]]
        if same_person:
            queries = [(*pool_rows(rows), tuple(sorted(set(cameras))))]
        else:
            queries = ((row, 1.0, (camera,)) for row, camera in zip(rows, cameras, strict=True))

        self_distances = np.zeros(0) if false_accept is None else self._compute_self_distances(probes)
        results = []
        for query_index, (row, spread_ratio, probe_cameras) in enumerate(queries):
            probe_rows = slice(None) if same_person else slice(query_index, query_index + 1)
            indices = self._select_matches(row, probes, probe_rows, top, by_person)
            probabilities = accepted = [None] * len(indices)
            if self.is_calibrated:
                calibration = self._get_calibration(probe_cameras).adapt(row, spread_ratio)
                probabilities = calibration.compute_probabilities(row[indices], by_person).tolist()
                if false_accept is not None:
                    # If distances have a lower bound, an extrapolated threshold can lie below it.
                    self_distance = float(self_distances[probe_rows].min())
                    duplicate_threshold = self_distance + DUPLICATE_TOLERANCE * (
                        calibration.location - self_distance
                    )
                    threshold = max(calibration.compute_threshold(false_accept), duplicate_threshold)
                    accepted = (row[indices] < threshold).tolist()
            columns: Iterable[tuple] = zip(
                indices.tolist(), row[indices].tolist(), probabilities, accepted, strict=True
            )
            results.append(
                [Match(index, self.paths[index], self.persons[index], *scores) for index, *scores in columns]
            )
        return results

    def _iter_distance_blocks(self, probes: Encodings) -> Iterator[np.ndarray]:
        return self.model.iter_distance_blocks(probes, self.encodings)

    def _select_matches(
        self, row: np.ndarray, probes: Encodings, probe_rows: slice, top: int, by_person: bool
    ) -> NDArray[np.intp]:
        """Return the matches in `row`, the mean over `probe_rows`. A subclass may refine `row` in place."""
        return self._select_nearest(row, top, by_person)

    def _load_encodings(self, indices: NDArray[np.intp]) -> tuple[NDArray[np.intp], Encodings]:
        """Return those of `indices` whose images still exist, and their encodings."""
        return indices, select_rows(self.encodings, indices)

    @cached_property
    def _sample_distances(self) -> np.ndarray | None:
        """The square distance matrix of a bounded sample of the gallery's persons."""
        indices, encodings = self._load_encodings(sample_persons(self.person_ids))
        return self.model.compute_distances(encodings, encodings) if len(indices) else None

    def _compute_self_distances(self, probes: Encodings) -> np.ndarray:
        """Return the distance from each probe to itself."""
        slices = split_evenly(len(get_cameras(probes)), SELF_DISTANCE_BLOCK_SIZE)
        blocks = (select_rows(probes, rows) for rows in slices)
        return np.concatenate([self.model.compute_distances(block, block).diagonal() for block in blocks])

    def _check_false_accept(self, false_accept: float) -> None:
        # Raises for an invalid rate and for a model without calibration.
        self.model.calibration.compute_threshold(false_accept, 1, True, None)
        if not self.is_calibrated:
            raise InputError(
                f"`false_accept` cannot be met: the gallery has only {len(self)} images, and they are unlike "
                "the training images (different persons are much closer than in training). Add images to "
                f"reach {MIN_GALLERY_SIZE}, fit a model on such images, or label those that show one person."
            )

    def _get_calibration(self, probe_cameras: tuple[str, ...]) -> GalleryCalibration:
        if probe_cameras not in self._calibrations:
            self._calibrations[probe_cameras] = self.model.calibration.calibrate_gallery(
                self.person_ids, self.cameras, probe_cameras, self._sample_distances
            )
        return self._calibrations[probe_cameras]

    def _select_nearest(self, distances: np.ndarray, top: int, by_person: bool) -> NDArray[np.intp]:
        """Return the indices of the `top` nearest images (stable sort), one per person if `by_person`."""
        indices = np.arange(len(distances))
        if by_person:
            person_minima = np.full(len(distances), np.inf)
            np.minimum.at(person_minima, self.person_ids, distances)
            indices = indices[distances == person_minima[self.person_ids]]
            indices = np.sort(indices[np.unique(self.person_ids[indices], return_index=True)[1]])
        if top < len(indices):
            indices = indices[distances[indices] <= np.partition(distances[indices], top - 1)[top - 1]]
        return indices[np.argsort(distances[indices], kind="stable")[:top]]


def check_search_parameters(top: int, by_person: bool, persons: Sequence[str | None]) -> None:
    """Raise `InputError` if `top` or `by_person` is invalid for a gallery with these `persons`."""
    check_integer(1, top=top)
    if by_person and not any(persons):
        raise InputError(
            "`by_person` needs person labels, and the gallery has no persons. Use one directory per person."
        )


def _get_path(image: ImageLike) -> str | None:
    if isinstance(image, Record):
        return image.name
    return os.fspath(image) if isinstance(image, str | os.PathLike) else None
