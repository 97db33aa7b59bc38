"""The files of `save_scores`: each fold's fused distances, with the labels that `fuse` trains on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.scoring import FoldScores
from reidfuse.pipeline.runtime.io import write_arrays

SCORES_PATTERN = "scores/fold-[0-9][0-9]*.npz"


def write_scores(output_directory: Path, experiment: Experiment, fold_scores: Sequence[FoldScores]) -> None:
    """Write ``scores/fold-NN.npz`` for each fold, and delete the additional folds of an earlier run."""
    dataset = experiment.dataset
    paths = np.array([record.name for record in dataset.records])
    label_columns = {"paths": paths, "persons": dataset.persons, "cameras": dataset.cameras}
    for fold_index, (scoring_set, scores) in enumerate(
        zip(experiment.scoring_sets, fold_scores, strict=True)
    ):
        arrays = {"distances": scores.distances}
        for role, units in ("probe", scoring_set.probes), ("gallery", scoring_set.gallery):
            arrays |= {
                f"{role}_{label_name}": column[units.first_rows]
                for label_name, column in label_columns.items()
                if column is not None
            }
        write_arrays(output_directory / f"scores/fold-{fold_index:02}.npz", arrays)
    for path in output_directory.glob(SCORES_PATTERN):
        if (suffix := path.stem.removeprefix("fold-")).isdecimal() and int(suffix) >= len(fold_scores):
            path.unlink()
