"""Training labels: persons, tracks and cameras, any of which may be missing for any image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data import MIN_TRAINING_PERSONS, ImageLike, hash_image
from reidfuse.data.layouts.names import is_negative_integer
from reidfuse.data.utils.batching import sample_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.matching.validation import group_paired_rows, group_rows

MISSING = -1
MIN_UNLABELLED_IMAGES = 2 * MIN_TRAINING_PERSONS
MAX_TRACK_IMAGES = 16
# A person contributes at most `MAX_IMAGE_COUNT_RATIO` times the median number of images, within these limits.
MAX_IMAGE_COUNT_RATIO, PERSON_IMAGE_LIMITS = 4, (8, 256)

Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class TrainingLabels:
    """The person, track and camera labels of each training image.

    Attributes
    ----------
    persons, tracks : int ndarrays of shape (n_images,)
        Indices from 0, or `MISSING`. A track index is unique across cameras.
    cameras : str ndarray of shape (n_images,) or None
    conflicts : int ndarray of shape (n_pairs, 2) or None
        Pairs of track indices that are known to be different persons.
    """

    persons: Indices
    tracks: Indices
    cameras: NDArray[np.str_] | None = None
    conflicts: Indices | None = None

    @classmethod
    def from_arrays(
        cls,
        image_count: int,
        persons: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
    ) -> Self:
        """Index the labels. None, NaN and "" are missing, and so is a negative number as a person or track.

        If the labelled images of a track all show one person, so do its other images.
        """
        camera_names = None if cameras is None else normalize_labels(cameras)
        person_ids, track_ids = (_index_labels(labels, image_count) for labels in (persons, tracks))
        if camera_names is not None:
            track_keys = track_ids * image_count + np.unique(camera_names, return_inverse=True)[1]
            track_ids = _renumber_keys(track_keys, track_ids != MISSING)
        for track_rows in group_rows(track_ids):
            if len(known_persons := set(person_ids[track_rows].tolist()) - {MISSING}) == 1:
                person_ids[track_rows] = known_persons.pop()
        return cls(person_ids, track_ids, camera_names)

    def __len__(self) -> int:
        return len(self.persons)

    def __getitem__(self, rows: Indices) -> Self:
        cameras = None if self.cameras is None else self.cameras[rows]
        return replace(self, persons=self.persons[rows], tracks=self.tracks[rows], cameras=cameras)

    @property
    def is_complete(self) -> bool:
        """Whether every image has a person."""
        return bool((self.persons != MISSING).all())

    @property
    def camera_ids(self) -> Indices:
        """The camera of each image as an index. Images of unknown cameras share one."""
        cameras = np.zeros(len(self)) if self.cameras is None else self.cameras
        return np.unique(cameras, return_inverse=True)[1]

    @property
    def item_ids(self) -> Indices:
        """The item of each image, numbered by first occurrence.

        An item is known to show one person in one camera: a track, or else a person, or else a single image.
        """
        is_tracked = self.tracks != MISSING
        is_single_image = ~is_tracked & (self.persons == MISSING)
        item_keys = [
            self.tracks,
            self.persons,
            self.camera_ids,
            np.where(is_single_image, np.arange(len(self)), MISSING),
        ]
        _, first_rows, key_indices = np.unique(item_keys, axis=1, return_index=True, return_inverse=True)
        return np.unique(first_rows[key_indices], return_inverse=True)[1]

    @property
    def known_identities(self) -> Indices:
        """The identity of each image, numbered from 0: its person, or else its item."""
        identity_keys = np.where(
            self.persons == MISSING, self.item_ids + self.persons.max() + 1, self.persons
        )
        return np.unique(identity_keys, return_inverse=True)[1]

    def count_paired_persons(self) -> int:
        """Return the number of labelled persons with two views, as `group_paired_rows` defines them."""
        labelled_rows = np.flatnonzero(self.persons != MISSING)
        if not len(labelled_rows):
            return 0
        return len(group_paired_rows(self.persons[labelled_rows], self[labelled_rows].cameras)[0])

    def check_size(self) -> None:
        """Raise `InputError` if there are too few persons or images to hold out identities."""
        if self.is_complete and (person_count := self.count_paired_persons()) < MIN_TRAINING_PERSONS:
            raise InputError(
                f"Only {person_count} persons have two training images. "
                f"The minimum is {MIN_TRAINING_PERSONS}. Add persons."
            )
        if len(self) < MIN_UNLABELLED_IMAGES:
            raise InputError(
                f"Got {len(self)} training images. The minimum is {MIN_UNLABELLED_IMAGES}. Add images."
            )

    def select_rows(self, images: Sequence[ImageLike]) -> Indices:
        """Return the rows to fit on: an even sample of each long track and of each overrepresented person.

        If any image has no person, the rows are sorted by content, so that their order leaks no label.
        """
        is_selected = np.ones(len(self), bool)
        median_image_count = np.median([len(rows) for rows in group_rows(self.persons)] or 0)
        max_person_images = int(np.clip(MAX_IMAGE_COUNT_RATIO * median_image_count, *PERSON_IMAGE_LIMITS))
        for group_ids, max_image_count in (self.tracks, MAX_TRACK_IMAGES), (self.persons, max_person_images):
            for rows in group_rows(np.where(is_selected, group_ids, MISSING)):
                if len(rows) > max_image_count:
                    sampled_indices = _sample_cameras(self[rows].camera_ids, max_image_count)
                    is_selected[np.delete(rows, sampled_indices)] = False
        rows = np.flatnonzero(is_selected)
        if self.is_complete:
            return rows
        digests = np.array([hash_image(images[row]) for row in rows.tolist()])
        return rows[np.lexsort((self.camera_ids[rows], digests))]


@dataclass(frozen=True, eq=False)
class Association:
    """The identities that self-training estimated.

    Attributes
    ----------
    identities : int ndarray of shape (n_images,)
    training_identities : int ndarray of shape (n_images,)
        The targets of the metrics: `identities`, merged further if there are tracks. If there are too few to
        hold out, each image is paired with a similar one.
    vectors : ndarray of shape (n_items, n_values)
        The last embedding of each item of `TrainingLabels.item_ids`, to be compared by inner product.
    prior_vectors : ndarray of shape (n_items, n_prior_values)
        Their embedding by the prior groups alone, which does not depend on the estimated identities.
    evidence : float
        The number of labelled persons that the estimated identities are equivalent to.
    """

    identities: Indices
    training_identities: Indices
    vectors: np.ndarray
    prior_vectors: np.ndarray
    evidence: float


def normalize_labels(labels: ArrayLike) -> NDArray[np.str_]:
    """Return `labels` as strings, with "" for None and for NaN, which pandas reads from an empty cell."""
    raw_labels = np.asarray(labels, object).tolist()
    return np.array(["" if label is None or label != label else str(label) for label in raw_labels], str)


def _index_labels(labels: ArrayLike | None, image_count: int) -> Indices:
    label_names = np.full(image_count, "") if labels is None else normalize_labels(labels)
    is_negative = np.array([is_negative_integer(name) for name in label_names.tolist()], bool)
    return _renumber_keys(label_names, (label_names != "") & ~is_negative)


def _renumber_keys(keys: np.ndarray, is_present: np.ndarray) -> Indices:
    indices = np.full(len(keys), MISSING)
    indices[is_present] = np.unique(keys[is_present], return_inverse=True)[1]
    return indices


def _sample_cameras(camera_ids: Indices, max_image_count: int) -> Indices:
    """Return about `max_image_count` indices: an even sample of equal size from each camera."""
    rows_by_camera = group_rows(camera_ids)
    images_per_camera = -(-max_image_count // len(rows_by_camera))
    return np.concatenate([rows[sample_evenly(len(rows), images_per_camera)] for rows in rows_by_camera])
