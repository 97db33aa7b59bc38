"""Partition the persons into training and test sets, and validate the training set's size."""

from collections.abc import Iterable
from itertools import compress
from os import PathLike

import numpy as np

from reidfuse.data.protocol.splits_file import read_splits
from reidfuse.data.records import TRAIN, Dataset, Indices, Mask
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count, format_labels

MIN_TRAINING_PERSONS = 6

Partition = tuple[Mask, Mask]
"""Masks of the training images and the test images with a person. Distractors are in neither."""


def read_listed_partitions(
    dataset: Dataset, path: str | PathLike[str], n_folds: int | None, notes: list[str]
) -> list[Partition]:
    """Return the first `n_folds` splits of a splits file, or all of them."""
    splits = read_splits(path, dataset.persons[dataset.persons != ""].tolist(), notes)
    if n_folds is not None and n_folds > len(splits):
        raise InputError(
            f"{path} has {format_count(len(splits), 'split')}. Set `folds` to at most that, not {n_folds}."
        )
    return [
        (_mask_persons(dataset, train_persons), _mask_persons(dataset, test_persons))
        for train_persons, test_persons in splits[:n_folds]
    ]


def get_fixed_partition(dataset: Dataset) -> Partition:
    """Return the dataset's own split."""
    train_mask = (dataset.splits == TRAIN) & dataset.labelled
    test_mask = ~train_mask & dataset.labelled
    if common_persons := np.intersect1d(dataset.persons[train_mask], dataset.persons[test_mask]).tolist():
        raise InputError(
            f"The dataset's split has {format_labels(common_persons)} both in train and in query or gallery. "
            "Keep each person in one part, or set `splits`."
        )
    return train_mask, test_mask


def sample_random_partitions(dataset: Dataset, n_folds: int, seed: int) -> list[Partition]:
    """Split the paired and the unpaired persons in half separately, so all folds have equal pair counts."""
    paired_persons = dataset.find_matchable_persons()
    unpaired_persons = np.setdiff1d(dataset.persons[dataset.labelled], paired_persons)
    if len(paired_persons) < 2 * MIN_TRAINING_PERSONS:
        raise InputError(
            f"The dataset has {_format_matchable_count(dataset, len(paired_persons))}, "
            f"so {2 * MIN_TRAINING_PERSONS} to train on one half and test on the other. Add people or, "
            f"if the persons are not {format_labels(dataset.persons[dataset.labelled])}, "
            "choose another `layout`."
        )
    paired_count = len(paired_persons) // 2
    unpaired_count = (len(paired_persons) + len(unpaired_persons)) // 2 - paired_count
    partitions = []
    for fold_index in range(n_folds):
        rng = np.random.default_rng([seed, fold_index])
        train_persons = [
            *rng.permutation(paired_persons)[:paired_count],
            *rng.permutation(unpaired_persons)[:unpaired_count],
        ]
        train_mask = _mask_persons(dataset, train_persons)
        partitions.append((train_mask, ~train_mask & dataset.labelled))
    return partitions


def mask_unlabelled_training_rows(dataset: Dataset, test_mask: Mask) -> Mask:
    """Return the mask of the rows with no person, except in a track of `test_mask` or a fixed test split."""
    is_training_row = (dataset.persons == "") & ~dataset.distractors
    if TRAIN in dataset.splits:
        is_training_row &= np.isin(dataset.splits, [TRAIN, ""])
    test_tracks = {
        (record.camera, record.track) for record in compress(dataset.records, test_mask) if record.track
    }
    if test_tracks:
        is_training_row &= [(record.camera, record.track) not in test_tracks for record in dataset.records]
    return is_training_row


def select_training_rows(dataset: Dataset) -> Indices:
    """Return the training rows of a final model, with or without persons and tracks.

    These are all but the distractors and, if the dataset has a fixed training split, its test images.
    """
    test_mask = dataset.labelled & (dataset.splits != TRAIN) & (TRAIN in dataset.splits)
    rows = np.flatnonzero(dataset.labelled & ~test_mask | mask_unlabelled_training_rows(dataset, test_mask))
    if not len(rows):
        raise InputError("The dataset has only distractors for training. Add other images.")
    return rows


def check_training_person_count(dataset: Dataset, rows: Indices, error_location: str) -> None:
    """Raise `InputError` if `rows` all have persons, and fewer than `MIN_TRAINING_PERSONS` are matchable."""
    person_count = len(dataset.find_matchable_persons(rows))
    if person_count < MIN_TRAINING_PERSONS and dataset.labelled[rows].all():
        raise InputError(
            f"{error_location} has {_format_matchable_count(dataset, person_count)}. Add training people."
        )


def _mask_persons(dataset: Dataset, persons: Iterable[str]) -> Mask:
    return np.isin(dataset.persons, list(persons)) & dataset.labelled


def _format_matchable_count(dataset: Dataset, person_count: int) -> str:
    view_unit = "tracks" if any(dataset.tracks) else "images"
    match_condition = (
        f"with two or more {view_unit}" if dataset.cameras is None else "seen by two or more cameras"
    )
    formatted_person_count = format_count(person_count, "person")
    return f"{formatted_person_count} {match_condition} for training. The minimum is {MIN_TRAINING_PERSONS}"
