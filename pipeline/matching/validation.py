"""Validation splits: the training identities that are held out to fit the fusion and the calibration."""

from dataclasses import dataclass
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from reidfuse.data import MIN_TRAINING_PERSONS, Fold
from reidfuse.metrics import match_masks
from reidfuse.metrics.evaluation.masks import get_view_indices

# The fusion has a few parameters per group, so a bounded sample of pairs is enough to fit it.
MAX_VALIDATION_PROBES, MAX_VALIDATION_GALLERY = 400, 2000


@dataclass(frozen=True, eq=False)
class ValidationSplit:
    """Row indices of held-out images to score. If not `with_cameras`, their cameras count as unknown."""

    probes: NDArray[np.intp]
    gallery: NDArray[np.intp]
    with_cameras: bool = True


def compute_match_masks(
    probes: NDArray[np.intp], gallery: NDArray[np.intp], persons: np.ndarray, cameras: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the genuine and impostor masks of `match_masks` for two sets of row indices."""
    camera_labels = () if cameras is None else (cameras[probes], cameras[gallery])
    return match_masks(persons[probes], persons[gallery], *camera_labels)


def group_rows(ids: NDArray[np.intp]) -> list[NDArray[np.intp]]:
    """Return the ascending row indices of each non-negative id, in the order of the ids."""
    rows = np.flatnonzero(ids >= 0)
    rows = rows[np.argsort(ids[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(ids[rows])) + 1) if len(rows) else []


def group_paired_rows(
    persons: np.ndarray, cameras: np.ndarray | None
) -> tuple[list[NDArray[np.intp]], NDArray[np.intp]]:
    """Return the rows of each person who has two views, and the view of each row.

    A view is a camera. If too few persons appear in two cameras, each image is a view.
    """
    person_ids = np.unique(persons, return_inverse=True)[1]
    rows_by_person = group_rows(person_ids)
    for views in get_view_indices(person_ids, cameras), np.arange(len(persons)):
        paired_rows = [rows for rows in rows_by_person if len(set(views[rows])) > 1]
        if len(paired_rows) >= MIN_TRAINING_PERSONS:
            break
    return paired_rows, views


def make_inner_folds(
    persons: np.ndarray, cameras: np.ndarray | None, fold_count: int, seed: int
) -> list[Fold]:
    """Partition the training identities. Each fold holds out one subset as probes and gallery."""
    if not fold_count:
        return []
    paired_rows, views = group_paired_rows(persons, cameras)
    rng = np.random.default_rng(seed)
    folds = []
    for held_out_persons in np.array_split(
        rng.permutation(len(paired_rows)), min(fold_count, len(paired_rows) // 2)
    ):
        held_out_rows = [paired_rows[person] for person in held_out_persons]
        probes, gallery = _split_probes_and_gallery(held_out_rows[:MAX_VALIDATION_PROBES], views, rng)
        folds.append(
            Fold(np.setdiff1d(np.arange(len(persons)), np.concatenate(held_out_rows)), probes, gallery)
        )
    return folds


def _split_probes_and_gallery(
    rows_by_person: list[NDArray[np.intp]], views: NDArray[np.intp], rng: np.random.Generator
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Take each person's probes from one view (the second, if there are two) and the rest as gallery."""
    probes, gallery = [], []
    for person_rows in rows_by_person:
        rows = rng.permutation(person_rows)
        is_probe = views[rows] == (1 if views.max() == 1 else views[rows[0]])
        probes.append(rows[is_probe])
        gallery.append(rows[~is_probe])
    return _balance_rows(probes, MAX_VALIDATION_PROBES), _balance_rows(gallery, MAX_VALIDATION_GALLERY)


def _balance_rows(rows_by_person: list[NDArray[np.intp]], max_row_count: int) -> NDArray[np.intp]:
    """Return at most `max_row_count` rows, and at most the median count per person so that none dominates."""
    max_rows_per_person = min(max_row_count // len(rows_by_person), median_low(map(len, rows_by_person)))
    return np.sort(np.concatenate([rows[:max_rows_per_person] for rows in rows_by_person]))
