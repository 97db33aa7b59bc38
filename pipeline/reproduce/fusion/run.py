"""The experiments of Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level", IJCNN 2015."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from reidfuse.data import Fold
from reidfuse.extractors import Crop
from reidfuse.extractors.crop import HEIGHT, WIDTH
from reidfuse.fusion import WEIGHTINGS, Trial, fit_normalizers, normalize
from reidfuse.fusion.score_fusion import sum_distances
from reidfuse.fusion.trial import pool_scores
from reidfuse.metrics import Ranking, rank_matches
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.fold import FoldTask, run_fold
from reidfuse.pipeline.evaluation.results import COLUMNS, Table, format_measures, summarize_folds
from reidfuse.pipeline.features.groups import build_extractor_spec
from reidfuse.pipeline.matching.model import FittedModel
from reidfuse.pipeline.matching.training import fit_groups, prepare_group_inputs
from reidfuse.pipeline.matching.validation import ValidationSplit, make_inner_folds
from reidfuse.pipeline.presets.loader import Group, Preset, load_preset
from reidfuse.pipeline.registry import NO_LEARNER
from reidfuse.pipeline.reproduce.fusion import claims
from reidfuse.pipeline.reproduce.fusion.report import PLOTTED_FEATURES, write_report
from reidfuse.pipeline.runtime.io import write_json
from reidfuse.pipeline.runtime.resources import check_memory


@dataclass(frozen=True, eq=False)
class SystemResult:
    """The ranking, weights and wall times of one system in one fold."""

    ranking: Ranking
    weights: dict[str, float]
    train_seconds: float
    match_seconds: float
    unshared_match_seconds: float | None = None


@dataclass(frozen=True, eq=False)
class FoldResults:
    """One fold's result for each system and each native feature, and the training scores for the figures."""

    systems: dict[str, SystemResult]
    features: dict[str, Ranking]
    scores: dict[str, tuple[np.ndarray, np.ndarray]]


def reproduce(experiment: Experiment, output_directory: Path) -> Table:
    """Run the experiments, write ``results.json`` and the report, and return the summary table.

    In ``results.json``, "rows" has each system's measures, weights and times, "features" the measures of
    each native feature, and "claims" the verdict on each claim of the paper.
    """
    preset, learned_systems = build_systems()
    config = experiment.build_config(preset)
    pair_count = max(len(fold.probes) * len(fold.gallery) for fold in experiment.folds)
    check_memory(24 * len(config.groups) * pair_count, "The grid of normalizers", "Use a smaller dataset.")
    run_one_fold = partial(_run_fold, learned_systems, experiment.folds[0])
    folds = experiment.map_folds(run_one_fold, config, experiment.prepare_descriptors(config))

    rows = [_build_row(name, [fold.systems[name] for fold in folds]) for name in folds[0].systems]
    rankings = {name: [fold.features[name] for fold in folds] for name in folds[0].features}
    features = [{"name": name} | summarize_folds(fold_rankings) for name, fold_rankings in rankings.items()]
    results = {
        "rows": rows,
        "features": features,
        "best_cell": claims.find_best_cell(rows),
        "claims": claims.evaluate_claims(rows, features),
        **experiment.get_metadata(preset=preset.model_dump(mode="json")),
    }
    write_json(output_directory / "results.json", results)
    write_report(output_directory, results, experiment.get_shareable_notes(), folds[0].scores)
    summary_names = {
        results["best_cell"],
        *claims.PUBLISHED_RESULTS,
        *(f"{name}-concatenated" for name in claims.LEARNERS),
    }
    table_rows = [[row["name"], *format_measures(row)] for row in rows if row["name"] in summary_names]
    return ["System", *COLUMNS], table_rows


def build_systems() -> tuple[Preset, dict[str, list[str]]]:
    """Return one preset with the groups of all systems, and the group names of each learned system.

    All derive from the preset ``paper``, so the systems share settings, descriptors and pair tables.
    """
    base_preset = load_preset("paper")
    kissme_groups = [group for group in base_preset.groups if group.learner != NO_LEARNER]
    native_groups = [group for group in base_preset.groups if group.learner == NO_LEARNER]
    variants_by_name = {group.name or group.feature_names[0]: group.feature_names for group in kissme_groups}
    # A feature's last variant is the equalized one, which is more accurate with a native distance.
    groups = [
        Group(feature=variants[-1], name=name, learner=NO_LEARNER, per_region=True)
        for name, variants in variants_by_name.items()
    ] + native_groups

    # For the χ² kernel, scale every histogram to sum 1, so that concatenated features have equal weight.
    features, black_crop = dict(base_preset.features), Crop(np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    for variant in chain(*variants_by_name.values()):
        feature = base_preset.resolve_feature(variant)
        histogram_sum = float(build_extractor_spec(feature).extractor.describe(black_crop).sum())
        features[f"{variant}-l1"] = feature.model_copy(update={"scale": 1 / round(histogram_sum)})

    subsets = {"concatenated": tuple(variants_by_name), **claims.FEATURE_SUBSETS}
    for name, member_names in ({name: (name,) for name in variants_by_name} | subsets).items():
        variants = [variant for member_name in member_names for variant in variants_by_name[member_name]]
        groups.append(kissme_groups[0].model_copy(update={"feature": variants, "name": f"kissme:{name}"}))
        groups.append(
            Group(feature=[f"{variant}-l1" for variant in variants], learner="klfda", name=f"klfda:{name}")
        )

    systems = {}
    for learner in claims.LEARNERS:
        group_names = [f"{learner}:{name}" for name in variants_by_name]
        systems[f"{learner}+fusion"] = group_names + [group.feature_names[0] for group in native_groups]
        systems[f"{learner}-vectors-fused"] = group_names
        systems |= {f"{learner}-{subset}": [f"{learner}:{subset}"] for subset in subsets}
    return base_preset.model_copy(update={"features": features, "groups": groups}), systems


def _run_fold(learned_systems: dict[str, list[str]], first_fold: Fold, task: FoldTask) -> FoldResults:
    is_first_fold = np.array_equal(task.fold.probes, first_fold.probes)
    native_names = [group.name for group in task.config.groups if group.learner == NO_LEARNER]
    training_trial, test_trial, seconds = _compute_native_trials(_select_groups(task, native_names))
    systems = dict(_run_grid(native_names, training_trial, test_trial, *seconds))
    for name, group_names in learned_systems.items():
        systems[name] = _run_learned_system(_select_groups(task, group_names), time_unshared=is_first_fold)
    rankings = [
        rank_matches(distances, test_trial.genuine, test_trial.impostor) for distances in test_trial.distances
    ]
    scores = {
        name: pool_scores([training_trial], native_names.index(name))
        for name in PLOTTED_FEATURES
        if is_first_fold
    }
    return FoldResults(systems, dict(zip(native_names, rankings, strict=True)), scores)


def _select_groups(task: FoldTask, names: Sequence[str]) -> FoldTask:
    inputs_by_name = {
        group.name: (group, X) for group, X in zip(task.config.groups, task.descriptors, strict=True)
    }
    groups, descriptors = zip(*(inputs_by_name[name] for name in names), strict=True)
    # A single group needs no fusion, and so no inner folds.
    preset = task.config.preset.model_copy(update={"inner_folds": 0} if len(names) == 1 else {})
    return replace(task, config=replace(task.config, preset=preset, groups=groups), descriptors=descriptors)


def _compute_native_trials(task: FoldTask) -> tuple[Trial, Trial, tuple[float, float]]:
    """Return the native distances of the training rows and of the test rows, and the time for each."""
    start_time, config, fold = time.perf_counter(), task.config, task.fold
    training_descriptors, persons = task.select_descriptors(fold.train), task.persons[fold.train]
    # Native distances use no labels, so all training identities can form one gallery, as in the paper.
    (inner_fold,) = make_inner_folds(persons, training_descriptors[0].cameras, 1, config.seed)
    split = ValidationSplit(inner_fold.probes, inner_fold.gallery)
    inputs = prepare_group_inputs(config.groups, training_descriptors, task.workspace)
    models, trials = fit_groups(config.groups, inputs, persons, [(inner_fold.train, [split])], task.workspace)
    fit_end_time = time.perf_counter()
    model, matrices = FittedModel(config, models), list[np.ndarray]()
    probes, gallery = (model.encode(task.select_descriptors(rows)) for rows in (fold.probes, fold.gallery))
    model.compute_distances(probes, gallery, lambda _, distances: matrices.append(distances))
    test_trial = Trial(np.stack(matrices, dtype=np.float32), *task.compute_masks())
    return trials[split], test_trial, (fit_end_time - start_time, time.perf_counter() - fit_end_time)


def _run_grid(
    feature_names: Sequence[str],
    training_trial: Trial,
    test_trial: Trial,
    train_seconds: float,
    match_seconds: float,
) -> Iterator[tuple[str, SystemResult]]:
    """Yield the result of every normalizer with every weighting. Its times include the shared steps."""
    for normalizer in claims.NORMALIZERS:
        start_time = time.perf_counter()
        normalizers = fit_normalizers(normalizer, [training_trial])
        normalized_training = normalize(training_trial, normalizers)
        fit_end_time = time.perf_counter()
        test_distances = normalize(test_trial, normalizers).distances
        shared_seconds = (
            train_seconds + fit_end_time - start_time,
            match_seconds + time.perf_counter() - fit_end_time,
        )
        for weighting in claims.WEIGHTINGS:
            start_time = time.perf_counter()
            weights = WEIGHTINGS[weighting]().fit([normalized_training]).weights_
            fit_end_time = time.perf_counter()
            fused_distances = sum_distances(enumerate(test_distances), weights)
            ranking = rank_matches(fused_distances, test_trial.genuine, test_trial.impostor)
            seconds = (
                shared_seconds[0] + fit_end_time - start_time,
                shared_seconds[1] + time.perf_counter() - fit_end_time,
            )
            system_result = SystemResult(ranking, dict(zip(feature_names, weights, strict=True)), *seconds)
            yield f"{normalizer}+{weighting}", system_result


def _run_learned_system(task: FoldTask, time_unshared: bool) -> SystemResult:
    fold_result = run_fold(task, keep_model=time_unshared)
    weights = {
        group.name.rpartition(":")[2]: weight
        for group, weight in zip(task.config.groups, fold_result.weights, strict=True)
    }
    unshared_seconds = None if fold_result.model is None else _time_unshared_matching(task, fold_result.model)
    return SystemResult(
        fold_result.scores.fused,
        weights,
        fold_result.train_seconds,
        fold_result.match_seconds,
        unshared_seconds,
    )


def _time_unshared_matching(task: FoldTask, model: FittedModel) -> float:
    """Return the seconds to compute the distances from descriptors, without pair tables, as `query` does."""
    model = model.compact(task.workspace)
    inputs = [task.descriptors[group_model.index] for group_model in model.group_models]
    probes, gallery = ([X[rows].load() for X in inputs] for rows in (task.fold.probes, task.fold.gallery))
    start_time = time.perf_counter()
    model.compute_distances(model.encode(probes), model.encode(gallery))
    return time.perf_counter() - start_time


def _build_row(name: str, fold_results: Sequence[SystemResult]) -> dict[str, Any]:
    rankings = [result.ranking for result in fold_results]
    return {
        "name": name,
        **summarize_folds(rankings),
        "rank_deviation": float(np.mean([ranking.ranks.std() for ranking in rankings])),
        "train_seconds": float(np.mean([result.train_seconds for result in fold_results])),
        "match_seconds": float(np.mean([result.match_seconds for result in fold_results])),
        "unshared_match_seconds": fold_results[0].unshared_match_seconds,
        "weights": {
            feature_name: [float(result.weights[feature_name]) for result in fold_results]
            for feature_name in fold_results[0].weights
        },
    }
