"""Build the folds of an evaluation."""

from collections import defaultdict
from dataclasses import astuple, dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from reidfuse.data.duplicates import get_content_key
from reidfuse.data.protocol import train_test
from reidfuse.data.protocol.probes import find_camera, split_test_images
from reidfuse.data.records import QUERY, TRAIN, Dataset, Indices, Mask
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count, format_labels
from reidfuse.data.utils.validation import check_integer

DEFAULT_FOLD_COUNT = 10


@dataclass(frozen=True, eq=False)
class Fold:
    """One trial, as ascending indices into the records of a dataset.

    No test person is in `train`, and no crop is both a probe and in the gallery. Images with no person
    are only in `train`.
    """

    train: Indices
    probes: Indices
    gallery: Indices


def make_folds(
    dataset: Dataset,
    *,
    splits: str | PathLike[str] | None = None,
    n_folds: int | None = None,
    seed: int = 0,
    probe_camera: str | None = None,
    single_shot: bool = False,
    needs_training: bool = True,
) -> tuple[list[Fold], list[str]]:
    """Split a dataset by a splits file, by its own fixed split, or else into random halves.

    Parameters
    ----------
    dataset : Dataset
        The result of `read_dataset`.
    splits : path, optional
        A JSON list of ``{"train": [person, ...], "test": [person, ...]}``.
    n_folds : int, optional
        The number of random splits (ten by default), or of splits to use from the file (all by default).
    seed : int, default=0
        A fold depends on `seed` and on its index, not on `n_folds`.
    probe_camera : str, optional
        The camera that supplies the probes; overrides the layout's default.
    single_shot : bool, default=False
        Keep one random image of each person in each camera, in the probes and in the gallery of each
        fold. Distractors and training images are all kept.
    needs_training : bool, default=True
        If False, as for a model that is already fitted, a fold needs no training people, and a query and
        a gallery split with no training split are one fold.

    Returns
    -------
    folds : list of Fold
        Each has enough training persons and a probe with a match. Unmatched probes are kept.
    notes : list of str
        The protocol and its counts, for the user.
    """
    check_integer(1, folds=1 if n_folds is None else n_folds)
    check_integer(0, seed=seed)
    if not dataset.labelled.any():
        raise InputError(
            "The dataset has no person labels, which evaluation needs. Put each person's images in a "
            "directory, or list them in the column 'person' of a manifest. Fitting a model needs no labels."
        )
    if single_shot and dataset.cameras is None:
        raise InputError(
            "`single_shot` keeps one image of each person in each camera, and the dataset does not have two "
            "cameras. Omit it: the gallery then has one image or track of each person."
        )
    split_names, notes = set(dataset.splits) - {""}, list[str]()
    camera = None if probe_camera is None else find_camera(dataset, probe_camera)
    if splits is not None:
        partitions = train_test.read_listed_partitions(dataset, splits, n_folds, notes)
        split_description = f"{format_count(len(partitions), 'split')} from {Path(splits).name}"
    elif len(split_names) > 1 and (TRAIN in split_names or not needs_training):
        partitions = [train_test.get_fixed_partition(dataset)]
        split_description = "the dataset's own fixed split, so one fold"
    else:
        partitions = train_test.sample_random_partitions(dataset, n_folds or DEFAULT_FOLD_COUNT, seed)
        split_description = (
            f"{format_count(len(partitions), 'random split')} of the people into halves (seed {seed})"
        )

    is_query_duplicate = _find_query_duplicates(dataset)
    folds, probe_rules, unmatched_count = [], set(), 0
    for fold_index, (train_mask, test_mask) in enumerate(partitions):
        error_location = f"Split {fold_index + 1} of {splits}" if splits is not None else "The split"
        rng = np.random.default_rng([seed, fold_index, 1])
        probe_mask, gallery_mask, probe_rule = split_test_images(dataset, test_mask, camera, rng)
        train_mask = train_mask | train_test.mask_unlabelled_training_rows(dataset, test_mask)
        fold_masks = train_mask, probe_mask & ~is_query_duplicate, gallery_mask & ~is_query_duplicate
        fold_rows = [np.flatnonzero(mask) for mask in fold_masks]
        if single_shot:
            fold_rows[1:] = [_sample_single_shots(dataset, rows, rng) for rows in fold_rows[1:]]
        folds.append(fold := Fold(*fold_rows))
        if needs_training:
            train_test.check_training_person_count(dataset, fold.train, error_location)
        unmatched_count += _count_unmatched_probes(dataset, fold, error_location)
        probe_rules.add(probe_rule)

    shot_rule = "; one random test image of each person in each camera" if single_shot else ""
    notes += [
        f"Protocol: {split_description}; {' or '.join(sorted(probe_rules))}{shot_rule}.",
        _format_fold_sizes(dataset, folds, needs_training),
    ]
    if duplicate_count := int(is_query_duplicate.sum()):
        notes.append(f"Excluded from the gallery as probes: {format_count(duplicate_count, 'image')}.")
    if unmatched_count:
        formatted_probe_count = format_count(sum(len(fold.probes) for fold in folds), "probe")
        notes.append(
            f"No match in the gallery, so not scored: {unmatched_count:,} of {formatted_probe_count}."
        )
    return folds, notes


def _sample_single_shots(dataset: Dataset, rows: Indices, rng: np.random.Generator) -> Indices:
    """Return `rows` with one random labelled row for each person and camera, and all other rows."""
    assert dataset.cameras is not None
    is_labelled = dataset.labelled[rows]
    shuffled_rows = rng.permutation(rows[is_labelled])
    row_by_label = {(dataset.persons[row], dataset.cameras[row]): row for row in shuffled_rows}
    return rows[~is_labelled | np.isin(rows, list(row_by_label.values()))]


def _find_query_duplicates(dataset: Dataset) -> Mask:
    """Return the mask of the crops outside the query split with the content and person of a query crop."""
    query_keys = {
        (get_content_key(record), record.person) for record in dataset.records if record.split == QUERY
    }
    is_query_crop = [
        bool(query_keys) and (get_content_key(record), record.person) in query_keys
        for record in dataset.records
    ]
    return np.array(is_query_crop) & (dataset.splits != QUERY)


def _count_unmatched_probes(dataset: Dataset, fold: Fold, error_location: str) -> int:
    """Count the probes that have no match in the gallery, and raise `InputError` if none has one."""
    # Without cameras, each image is a separate view.
    views = np.arange(len(dataset.records)) if dataset.cameras is None else dataset.cameras
    gallery_views: defaultdict[str, set[object]] = defaultdict(set)
    for row in fold.gallery:
        gallery_views[dataset.persons[row]].add(views[row])
    unmatched_count = sum(gallery_views[dataset.persons[row]] <= {views[row]} for row in fold.probes)
    if unmatched_count == len(fold.probes):
        camera_qualifier = "" if dataset.cameras is None else " from another camera"
        raise InputError(
            f"{error_location} has no probe with a match{camera_qualifier} in the gallery. "
            f"The probe persons are {format_labels(dataset.persons[fold.probes])}; the gallery persons are "
            f"{format_labels(dataset.persons[fold.gallery])}. Give a person the same label in both."
        )
    return unmatched_count


def _format_fold_sizes(dataset: Dataset, folds: list[Fold], needs_training: bool) -> str:
    fold_sizes = [[len(set(dataset.persons[fold.train]) - {""}), *map(len, astuple(fold))] for fold in folds]
    size_ranges = zip(np.min(fold_sizes, axis=0), np.max(fold_sizes, axis=0), strict=True)
    training_template = "{0} training people ({1} images), " if needs_training else ""
    note_template = "In a fold: " + training_template + "{2} probes, {3} gallery images."
    return note_template.format(
        *(
            f"{min_size:,}" if min_size == max_size else f"{min_size:,} to {max_size:,}"
            for min_size, max_size in size_ranges
        )
    )
