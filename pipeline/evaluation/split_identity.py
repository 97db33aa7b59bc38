"""The keys of ``results.json`` that identify the dataset and the folds, so that runs can be compared."""

import hashlib
import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from reidfuse.data import Dataset, expand_user_path, hash_image
from reidfuse.data.utils.paths import to_absolute_path
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.units import Units
from reidfuse.pipeline.runtime.io import PathLike


def identify_splits(experiment: Experiment) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """Return the dataset's name and digest, and each fold's persons and the digest of its test set.

    The digests depend on the images' content, and not on their paths or order.
    """
    dataset, data_path = experiment.dataset, experiment.configuration["data"]
    image_hashes = [hash_image(record) for record in dataset.records]
    fold_identities = [
        {
            "train_persons": _list_persons(dataset, fold.train),
            "test_persons": _list_persons(dataset, np.concatenate([fold.probes, fold.gallery])),
            "test_digest": _hash_json(
                [
                    _list_unit_contents(dataset, units, image_hashes)
                    for units in (scoring_set.probes, scoring_set.gallery)
                ]
            ),
        }
        for fold, scoring_set in zip(experiment.folds, experiment.scoring_sets, strict=True)
    ]
    dataset_name = dataset.layout if data_path is None else get_base_name(data_path)
    return {"name": dataset_name, "digest": _hash_json(sorted(set(image_hashes)))}, fold_identities


def get_base_name(path: PathLike) -> str:
    """Return the last component of `path`, also if it is "." or ends with "..". Links are not followed."""
    return to_absolute_path(expand_user_path(path)).name


def _list_persons(dataset: Dataset, rows: np.ndarray) -> list[str]:
    return np.unique(dataset.persons[rows[dataset.labelled[rows]]]).tolist()


def _list_unit_contents(dataset: Dataset, units: Units, image_hashes: Sequence[str]) -> list[list[str]]:
    rows = units.rows.tolist()
    return sorted(
        [dataset.records[rows[start]].person or "", *sorted(image_hashes[row] for row in rows[start:stop])]
        for start, stop in pairwise(units.offsets.tolist())
    )


def _hash_json(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
