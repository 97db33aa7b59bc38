"""One fold of the RDML paper's experiments: tune each learner on the training rows, then test it."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from reidfuse.data import Fold
from reidfuse.metrics import L1, LEARNERS, Descriptors, Metric, Ranking, match_masks, ndcg, rank_matches
from reidfuse.pipeline.evaluation.fold import FoldTask
from reidfuse.pipeline.matching.pair_tables import build_pair_tables
from reidfuse.pipeline.matching.validation import make_inner_folds
from reidfuse.pipeline.registry import NO_LEARNER

MAX_RANK = 30
INNER_FOLD_COUNT, SCORED_FOLD_COUNT = 3, 2
CENTER_COUNTS = range(1, 16)

# Six parameter combinations for each learner.
PARAMETER_GRIDS: dict[str, Any] = {
    "itml": {"n_components": [50, 100], "gamma": [1.0, 4.0, 16.0]},
    "lmnn": {"rejection": [False, True], "max_steps": [10, 20, 60]},
    "kissme": {"n_components": [25, 34, 45, 60, 80, 110]},
    "prdc": {"n_impostors": [10, 30], "max_steps": [15, 40, 100]},
    "lfda": {"n_components": [100, 300], "shrinkage": [0.1, 0.5, 0.9]},
    "cvdca": {"ridge": [3.0, 15.0], "consistency": [0.1, 1.0, 10.0]},
    "rmllc": {"n_components": [100, 250], "regularization": [2e-4], "max_steps": [25, 50, 100]},
    "rdml": [
        {"n_impostors": [impostor_count], "n_centers": [center_count], "regularization": [3e-5, 2e-4, 1e-3]}
        for impostor_count, center_count in [(10, 2), (30, 15)]
    ],
}
ABLATIONS: dict[str, dict[str, Any]] = {
    "no clustering": {"clustering": "none"},
    "pooled clustering": {"clustering": "pooled"},
    "no regularizer": {"regularization": 0.0},
    "no perturbation": {"perturbation": 0.0},
    "plain descent": {"optimizer": "descent"},
    "10 counterexamples": {"n_impostors": 10},
}


@dataclass(frozen=True, eq=False)
class MetricResult:
    """The measures, CPU times and parameters of one metric on one fold."""

    ranking: Ranking
    ndcg: float
    train_seconds: float
    match_seconds: float
    parameters: dict[str, Any]


@dataclass(frozen=True, eq=False)
class FoldResults:
    """One fold's results for the learners, RDML's ablations, and RDML with each number of centers."""

    learners: dict[str, MetricResult]
    ablations: dict[str, MetricResult]
    rdml_by_center_count: dict[int, MetricResult]


def run_trials(task: FoldTask, vary_centers: bool) -> FoldResults:
    """Tune and test every learner on one fold, and RDML for each of `CENTER_COUNTS` if `vary_centers`."""
    (histograms, X), persons, fold = task.descriptors, task.persons, task.fold
    inputs = {0: (task.config.groups[1].metric, X[fold.train].load())}
    training_descriptors = build_pair_tables(inputs, task.workspace, threads=True)[0]
    tuned_learners = tune_learners(training_descriptors, persons[fold.train], task.config.seed)

    def measure_rdml_variant(**parameters: Any) -> MetricResult:
        return measure_metric(clone(tuned_learners["rdml"]).set_params(**parameters), X, persons, fold)

    L1().pairwise([[0.0]], [[0.0]])  # Compile the L1 kernel before timing it.
    learner_results = {NO_LEARNER: measure_metric(L1(), histograms, persons, fold)}
    learner_results |= {
        name: measure_metric(learner, X, persons, fold) for name, learner in tuned_learners.items()
    }
    return FoldResults(
        learner_results,
        {name: measure_rdml_variant(**parameters) for name, parameters in ABLATIONS.items()},
        {
            center_count: measure_rdml_variant(n_centers=center_count)
            for center_count in CENTER_COUNTS
            if vary_centers
        },
    )


def tune_learners(X: Descriptors, persons: np.ndarray, seed: int) -> dict[str, Metric]:
    """Return each learner, unfitted, with the parameters that maximize nAUC on the inner folds."""
    folds = make_inner_folds(persons, X.cameras, INNER_FOLD_COUNT, seed)[:SCORED_FOLD_COUNT]

    def compute_validation_nauc(learner: Metric) -> float:
        return sum(measure_metric(learner, X, persons, fold).ranking.nauc for fold in folds)

    tuned_learners = {}
    for name, grid in PARAMETER_GRIDS.items():
        seed_parameter = {"seed": seed} if "seed" in LEARNERS[name]().get_params() else {}
        candidates = [LEARNERS[name](**parameters, **seed_parameter) for parameters in ParameterGrid(grid)]
        tuned_learners[name] = max(candidates, key=compute_validation_nauc)
    return tuned_learners


def measure_metric(metric: Metric, X: Descriptors, persons: np.ndarray, fold: Fold) -> MetricResult:
    """Fit a copy of the metric on the fold's training rows, and rank its gallery."""
    probes, gallery = X[fold.probes], X[fold.gallery]
    start_time = time.thread_time()
    fitted_metric = clone(metric).fit(X[fold.train], persons[fold.train])
    fit_end_time = time.thread_time()
    distances = fitted_metric.pairwise(probes, gallery)
    match_end_time = time.thread_time()
    labels = persons[fold.probes], persons[fold.gallery], probes.cameras, gallery.cameras
    return MetricResult(
        rank_matches(distances, *match_masks(*labels)),
        ndcg(distances, *labels, k=MAX_RANK),
        fit_end_time - start_time,
        match_end_time - fit_end_time,
        metric.get_params(),
    )
