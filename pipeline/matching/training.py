"""Fitting a model: identities, each group's metric, then the fusion and the calibration on held-out ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from reidfuse.data import ImageLike
from reidfuse.data.utils.errors import InputError
from reidfuse.fusion import Trial
from reidfuse.metrics import CountSketch, Descriptors, Metric, RandomizedPCA
from reidfuse.metrics.subspace.span import MAX_ANCHORS
from reidfuse.pipeline.features.extraction import extract_group_descriptors
from reidfuse.pipeline.features.groups import FeatureGroup
from reidfuse.pipeline.matching.calibration import MatchCalibration, build_calibration_splits
from reidfuse.pipeline.matching.camera_offset import CameraOffset
from reidfuse.pipeline.matching.cost_estimates import check_training_memory
from reidfuse.pipeline.matching.digests import compute_image_digests
from reidfuse.pipeline.matching.labels import MISSING, TrainingLabels
from reidfuse.pipeline.matching.model import FittedModel, GroupModel, ModelConfig, Projection
from reidfuse.pipeline.matching.pair_tables import build_pair_tables
from reidfuse.pipeline.matching.prior import adapt_preset, compute_prior_fraction, fit_validated_fusion
from reidfuse.pipeline.matching.self_training import estimate_identities
from reidfuse.pipeline.matching.summary import CHANCE_LABELS_MESSAGE, TrainingSummary
from reidfuse.pipeline.matching.validation import (
    ValidationSplit,
    compute_match_masks,
    group_paired_rows,
    make_inner_folds,
)
from reidfuse.pipeline.presets.schema import Group, Preset
from reidfuse.pipeline.registry import NO_LEARNER
from reidfuse.pipeline.runtime.workspace import Workspace

GroupInput = tuple[Projection | None, Descriptors]
"""A group's fitted projection, if it has one, and the descriptors that its metric is fitted on."""


def fit_on_images(
    preset: Preset, seed: int, images: Sequence[ImageLike], labels: TrainingLabels, workspace: Workspace
) -> FittedModel:
    """Extract the descriptors of the selected rows of `images`, call `fit_model`, and compact the result."""
    selected_rows = labels.select_rows(images)
    labels = labels[selected_rows]
    if preset.inner_folds or not labels.is_complete:
        labels.check_size()
    config = ModelConfig.from_preset(adapt_preset(preset, [labels]), seed, workspace.device)
    check_training_memory(config.groups, labels)
    with workspace:
        selected_images = [images[row] for row in selected_rows]
        descriptors = extract_group_descriptors(config.groups, selected_images, labels.cameras, workspace)
        model = fit_model(config, descriptors, labels, workspace)
        assert model.summary is not None
        if model.summary.is_at_chance and _is_reference_at_chance(selected_images, labels, workspace):
            raise InputError(CHANCE_LABELS_MESSAGE)
        workspace.log_info(*model.summary.format_notes())
        return replace(model, training_digests=np.unique(compute_image_digests(images))).compact(workspace)


def _is_reference_at_chance(
    images: Sequence[ImageLike], labels: TrainingLabels, workspace: Workspace
) -> bool:
    """Return whether color histograms are at chance too, which indicates bad labels, not features."""
    config = ModelConfig.from_preset(Preset(groups=[Group(feature="equalized", learner=NO_LEARNER)]))
    descriptors = extract_group_descriptors(config.groups, images, labels.cameras, workspace)
    summary = fit_model(config, descriptors, labels, workspace, calibrate=False).summary
    return summary is not None and summary.is_at_chance


def fit_model(
    config: ModelConfig,
    descriptors: Sequence[Descriptors],
    labels: TrainingLabels,
    workspace: Workspace,
    *,
    calibrate: bool = True,
    same_camera_pairs: bool = True,
) -> FittedModel:
    """Fit a model on one set of descriptors for each of ``config.groups``, in an open workspace.

    The model refers to `descriptors` until `FittedModel.compact` is called. With ``calibrate=False`` it
    gives the same distances, but no probabilities or thresholds. With ``same_camera_pairs=False`` too, only
    its distances between different cameras are valid.
    """
    group_inputs, cameras = prepare_group_inputs(config.groups, descriptors, workspace), labels.cameras
    association = None
    if not labels.is_complete:
        association = estimate_identities(config, [X for _, X in group_inputs], labels, workspace)
    persons = labels.persons if association is None else association.training_identities
    prior_fraction = compute_prior_fraction(config.preset, labels, association.evidence if association else 0)

    inner_folds = make_inner_folds(persons, cameras, config.preset.inner_folds, config.seed)
    # The fusion is fitted on the first split of each fold, and the camera offset on the second.
    splits_by_fold = [[ValidationSplit(fold.probes, fold.gallery)] for fold in inner_folds]
    calibration_slice = slice(None if calibrate else int(same_camera_pairs))
    splits_by_fold = [
        [fusion_split, *build_calibration_splits(fusion_split, persons, cameras)[calibration_slice]]
        for (fusion_split,) in splits_by_fold
    ]
    validation_folds = [
        (fold.train, fold_splits) for fold, fold_splits in zip(inner_folds, splits_by_fold, strict=True)
    ]
    group_models, trials = fit_groups(config.groups, group_inputs, persons, validation_folds, workspace)
    if not inner_folds:
        return FittedModel(config, group_models, summary=TrainingSummary(labels, association))

    fusion_trials = tuple(trials[fusion_split] for fusion_split, *_ in splits_by_fold)
    fusion = fit_validated_fusion(config.fusion, config.groups, fusion_trials, prior_fraction, labels)
    fused_trials = {
        split: replace(trial, distances=fusion.transform(trial.distances)[None])
        for split, trial in trials.items()
    }
    camera_offset = CameraOffset.fit(
        {split: fused_trials[split] for fold_splits in splits_by_fold for split in fold_splits[1:2]}, cameras
    )
    fused_trials = {
        split: camera_offset.apply_to_trial(trial, split, cameras) for split, trial in fused_trials.items()
    }
    uses_estimated_identities = bool(np.mean(labels.persons == MISSING) > 0.5)
    return FittedModel(
        config,
        group_models,
        fusion,
        MatchCalibration.fit(splits_by_fold, fused_trials, cameras, uses_estimated_identities)
        if calibrate
        else MatchCalibration(),
        camera_offset,
        fusion_trials,
        TrainingSummary.from_trials(labels, association, fusion_trials),
    )


def fit_groups(
    groups: Sequence[FeatureGroup],
    group_inputs: Sequence[GroupInput],
    persons: np.ndarray,
    validation_folds: Sequence[tuple[NDArray[np.intp], Sequence[ValidationSplit]]],
    workspace: Workspace,
) -> tuple[tuple[GroupModel, ...], dict[ValidationSplit, Trial]]:
    """Return each group's model, fitted on all rows, and the groups' distances on each validation split.

    `validation_folds` has one item for each inner fold: its training rows and the splits to score.
    """
    all_rows = np.arange(len(persons))
    all_splits = [split for _, splits in validation_folds for split in splits]
    tasks: list[tuple[Any, ...]] = []
    for group, (_, X) in zip(groups, group_inputs, strict=True):
        needs_refit = group.metric.overfits_training_rows  # Otherwise all folds share one fit.
        tasks.append((group.metric, X, persons, all_rows, [] if needs_refit else all_splits, True))
        tasks += [(group.metric, X, persons, *fold, False) for fold in validation_folds if needs_refit]

    metrics, distance_matrices = [], []
    use_threads = len(persons) <= MAX_ANCHORS  # On a small set, process startup takes longer than the fits.
    for metric, distances in workspace.map(_fit_and_score, tasks, "Learning metrics", threads=use_threads):
        metrics += [] if metric is None else [metric]
        distance_matrices += distances

    view_ids = group_paired_rows(persons, group_inputs[0][1].cameras)[1]
    trials = {
        split: Trial(
            np.stack(distance_matrices[index :: len(all_splits)]),
            *compute_match_masks(split.probes, split.gallery, persons, view_ids),
        )
        for index, split in enumerate(all_splits)
    }
    return tuple(
        GroupModel(group_index, metric, group_inputs[group_index][0])
        for group_index, metric in enumerate(metrics)
    ), trials


def prepare_group_inputs(
    groups: Sequence[FeatureGroup], descriptors: Sequence[Descriptors], workspace: Workspace
) -> list[GroupInput]:
    """Return the input of each group, which self-training and all inner folds share.

    A prior group is sketched. Up to `MAX_ANCHORS` rows, a learner's input has a Gram table. Above that, it is
    projected to `thin_components`.
    """
    group_inputs: list[GroupInput] = []
    untabulated_inputs: dict[int, tuple[Metric, Descriptors]] = {}
    for group_index, (group, X) in enumerate(zip(groups, descriptors, strict=True)):
        projection: Projection | None = None
        if group.prior_weight:
            projection = CountSketch().fit(X)
        elif group.metric.accepts_projection and len(X) <= MAX_ANCHORS:
            untabulated_inputs |= {} if X.is_tabulated else {group_index: (group.metric, X)}
        elif group.metric.accepts_projection and X.width <= group.thin_components:
            X = X.load()
        elif group.metric.accepts_projection:
            workspace.log_info(f"Projecting {group.name} to {group.thin_components:,} dimensions.")
            projection = RandomizedPCA(n_components=group.thin_components).fit(X, workspace.jobs)
        group_inputs.append(
            (projection, X if projection is None else projection.transform(X, workspace.jobs))
        )
    for group_index, X in build_pair_tables(untabulated_inputs, workspace, threads=True).items():
        group_inputs[group_index] = None, X
    return group_inputs


def _fit_and_score(
    metric: Metric,
    X: Descriptors,
    persons: np.ndarray,
    train_rows: NDArray[np.intp],
    splits: Sequence[ValidationSplit],
    return_metric: bool,
) -> tuple[Metric | None, list[np.ndarray]]:
    metric = clone(metric).fit(X[train_rows], persons[train_rows])

    def score_split(split: ValidationSplit) -> np.ndarray:
        probes, gallery = X[split.probes], X[split.gallery]
        if not split.with_cameras:
            probes.cameras = gallery.cameras = None
        return metric.distances(metric.encode(probes), metric.encode(gallery)).astype(np.float32, copy=False)

    return metric if return_metric else None, [score_split(split) for split in splits]
