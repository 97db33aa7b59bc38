"""The training set of a fold, with some or all of its labels hidden."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from reidfuse.data import Dataset, Fold
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.matching.labels import Indices, TrainingLabels

LABEL_MODES = ("all", "tracks", "none")


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The dataset rows that a fold is fitted on, and their labels."""

    rows: Indices
    labels: TrainingLabels


def parse_label_mode(labels: str | int) -> str | int:
    """Return one of `LABEL_MODES`, or a number of persons."""
    text = str(labels).strip().lower()
    if isinstance(labels, str | Integral) and (text in LABEL_MODES or text.isdecimal()):
        return int(text) if text.isdecimal() else text
    raise InputError(f"`labels` must be all, tracks, none or a number of persons, got {labels!r}.")


def build_training_set(dataset: Dataset, fold: Fold, mode: str | int = "all", seed: int = 0) -> TrainingSet:
    """Return the training rows of `fold` with the labels that `mode` keeps.

    "tracks" turns each person in each camera into a track. A number keeps the labels of that many persons,
    drawn by `seed` so that a larger number includes the persons of a smaller one.
    """
    rows = fold.train
    persons, tracks = dataset.persons[rows], dataset.tracks[rows]
    cameras = None if dataset.cameras is None else dataset.cameras[rows]
    if mode == "tracks":
        if cameras is None:
            raise InputError("`labels='tracks'` needs a dataset with cameras. Use none or a number.")
        tracks = np.where(persons == "", np.where(tracks == "", "", "track " + tracks), "person " + persons)
        persons = np.full(len(rows), "")
    elif mode != "all":
        person_count = 0 if mode == "none" else int(mode)
        paired_persons = dataset.find_matchable_persons(rows)
        rng = np.random.default_rng([seed, int(rows.sum())])
        unpaired_persons = np.setdiff1d(persons, [*paired_persons, ""])
        shuffled_persons = [*rng.permutation(paired_persons), *rng.permutation(unpaired_persons)]
        is_kept = np.isin(persons, shuffled_persons[:person_count])
        persons, tracks = np.where(is_kept, persons, ""), np.where(is_kept, tracks, "")
    labels = TrainingLabels.from_arrays(len(rows), persons, cameras, tracks)
    selected_indices = labels.select_rows([dataset.records[row] for row in rows])
    return TrainingSet(rows[selected_indices], labels[selected_indices])
