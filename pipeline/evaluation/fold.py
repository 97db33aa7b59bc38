"""One fold of an evaluation: fit a model on the training rows, then rank the gallery for each probe."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reidfuse.data import Fold
from reidfuse.metrics import Descriptors
from reidfuse.pipeline.evaluation.label_hiding import TrainingSet
from reidfuse.pipeline.evaluation.scoring import FoldScores, ScoringSet, score_encodings
from reidfuse.pipeline.matching.model import FittedModel, ModelConfig
from reidfuse.pipeline.matching.summary import TrainingSummary
from reidfuse.pipeline.matching.training import fit_model
from reidfuse.pipeline.matching.validation import compute_match_masks
from reidfuse.pipeline.runtime.workspace import Workspace


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The scores, fusion weights and wall times of one fold, and its `model` if `keep_model` was set."""

    scores: FoldScores
    weights: np.ndarray
    train_seconds: float
    match_seconds: float
    summary: TrainingSummary | None
    model: FittedModel | None


@dataclass(frozen=True, eq=False)
class FoldTask:
    """The inputs of one fold. Each group's `descriptors`, `persons` and `unit_ids` cover the dataset."""

    config: ModelConfig
    descriptors: Sequence[Descriptors]
    persons: np.ndarray
    fold: Fold
    training_set: TrainingSet
    workspace: Workspace
    unit_ids: np.ndarray | None = None

    def select_descriptors(self, rows: np.ndarray) -> list[Descriptors]:
        """Return each group's descriptors at `rows`."""
        return [X[rows] for X in self.descriptors]

    def compute_masks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the genuine and impostor masks of the fold's probe and gallery images."""
        cameras = self.descriptors[0].cameras
        return compute_match_masks(self.fold.probes, self.fold.gallery, self.persons, cameras)


def run_fold(
    task: FoldTask, *, rerank: bool = False, keep_distances: bool = False, keep_model: bool = False
) -> FoldResult:
    """Fit a model on the fold's training rows and score it. No ranking needs the calibration."""
    start_time = time.perf_counter()
    fold, cameras = task.fold, task.descriptors[0].cameras
    model = fit_model(
        task.config,
        task.select_descriptors(task.training_set.rows),
        task.training_set.labels,
        task.workspace,
        calibrate=False,
        same_camera_pairs=rerank
        or (cameras is not None and bool(np.isin(cameras[fold.probes], cameras[fold.gallery]).any())),
    )
    fit_end_time = time.perf_counter()
    scoring_set = ScoringSet.from_fold(fold, task.persons, cameras, task.unit_ids)
    probes, gallery = (
        model.encode(task.select_descriptors(units.rows), task.workspace.jobs)
        for units in (scoring_set.probes, scoring_set.gallery)
    )
    scores = score_encodings(
        model, scoring_set, probes, gallery, task.workspace, rerank=rerank, keep_distances=keep_distances
    )
    seconds = fit_end_time - start_time, time.perf_counter() - fit_end_time
    return FoldResult(scores, model.weights, *seconds, model.summary, model if keep_model else None)
