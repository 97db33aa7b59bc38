"""The prior: groups that need no labels, whose weight in the fusion falls as the evidence grows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from reidfuse.fusion import ScoreFusion, Trial
from reidfuse.fusion.weightings import ListwiseWeighting
from reidfuse.metrics import Ranking, rank_matches
from reidfuse.pipeline.features.groups import FeatureGroup
from reidfuse.pipeline.matching.labels import MISSING, TrainingLabels
from reidfuse.pipeline.presets.schema import PRIOR_LEARNER, Group, Preset

DECAY_EXPONENT = 1.5
# Below this total weight, the prior groups gain too little accuracy for their time and size.
MIN_PRIOR_FRACTION = 0.03
TRACK_EVIDENCE = 0.15  # Relative to that of a labelled person.
PRIOR_REGULARIZATION = 2.0
# From `MIN_VALIDATION_PERSONS` labelled persons, validation mAP selects a factor for the prior's weight.
MIN_VALIDATION_PERSONS, PRIOR_FACTORS = 40, (1, 0.3, 0)


def compute_prior_fraction(preset: Preset, labels: TrainingLabels, estimated_evidence: float = 0.0) -> float:
    """Return the total fusion weight of the prior groups.

    `estimated_evidence` is the number of labelled persons that the estimated identities are equivalent to.
    """
    track_count = np.count_nonzero(np.bincount(labels.item_ids[labels.persons == MISSING]) > 1)
    evidence = labels.count_paired_persons() + max(TRACK_EVIDENCE * track_count, estimated_evidence)
    fraction = 1 / (1 + (evidence / preset.prior_persons) ** DECAY_EXPONENT)
    return fraction if fraction >= MIN_PRIOR_FRACTION else 0.0


def adapt_preset(preset: Preset, label_sets: Sequence[TrainingLabels]) -> Preset:
    """Return `preset` with the prior groups that fitting on any of `label_sets` needs.

    Prior groups are removed if `compute_prior_fraction` is 0. If a person label is missing, a preset without
    prior groups gets one per feature, because identities are first estimated from the prior.
    """
    non_prior_groups = [group for group in preset.groups if not group.prior_weight]
    has_prior = len(non_prior_groups) < len(preset.groups)
    if all(labels.is_complete for labels in label_sets):
        needs_prior = any(compute_prior_fraction(preset, labels) for labels in label_sets)
        return (
            preset
            if needs_prior or not non_prior_groups
            else preset.model_copy(update={"groups": non_prior_groups})
        )
    if has_prior:
        return preset
    prior_groups = {
        str(group.feature): Group(
            name=f"{group.name or '+'.join(group.feature_names)} prior",
            feature=group.feature,
            parameters=group.parameters,
            learner=PRIOR_LEARNER,
            prior_weight=1,
        )
        for group in reversed(non_prior_groups)
    }
    return preset.model_copy(update={"groups": [*reversed(prior_groups.values()), *non_prior_groups]})


def fit_fusions(
    fusion: ScoreFusion,
    groups: Sequence[FeatureGroup],
    trials: Sequence[Trial],
    prior_fractions: Sequence[float],
) -> list[ScoreFusion]:
    """Fit `fusion` once, and return a copy for each total weight of the prior groups in `prior_fractions`.

    The prior groups start from the ratios of their `prior_weight`, which the trials then adjust.
    """
    weights = np.array([group.prior_weight for group in groups])
    is_prior = weights > 0
    fitted_fusion = clone(fusion).fit_trials(trials, dict.fromkeys(np.flatnonzero(is_prior).tolist(), 0.0))
    if not is_prior.any():
        return [fitted_fusion] * len(prior_fractions)
    prior_trials = [replace(trial, distances=trial.distances[is_prior]) for trial in trials]
    weighting = ListwiseWeighting(pull=PRIOR_REGULARIZATION, initial_weights=weights[is_prior].tolist())
    weights[is_prior] = ScoreFusion(fusion.normalizer, weighting).fit_trials(prior_trials).weights_
    fusions = [copy(fitted_fusion) for _ in prior_fractions]
    for blended_fusion, prior_fraction in zip(fusions, prior_fractions, strict=True):
        prior_weights = weights * (1 if is_prior.all() else prior_fraction)
        blended_fusion.weights_ = prior_weights + (1 - prior_weights.sum()) * fitted_fusion.weights_
    return fusions


def fit_validated_fusion(
    fusion: ScoreFusion,
    groups: Sequence[FeatureGroup],
    trials: Sequence[Trial],
    prior_fraction: float,
    labels: TrainingLabels,
) -> ScoreFusion:
    """Fit `fusion`, and reduce `prior_fraction` if that raises the mAP of the held-out persons.

    This happens where a gallery mixes unnamed cameras, whose differences dominate the prior.
    """
    can_validate = labels.is_complete and labels.count_paired_persons() >= MIN_VALIDATION_PERSONS
    factors = PRIOR_FACTORS if can_validate and prior_fraction else [1]
    candidates = fit_fusions(fusion, groups, trials, [factor * prior_fraction for factor in factors])
    if len(candidates) == 1:
        return candidates[0]

    def compute_map(candidate: ScoreFusion) -> float:
        rankings = [
            rank_matches(candidate.transform(trial.distances), trial.genuine, trial.impostor)
            for trial in trials
        ]
        return Ranking.concatenate(rankings).map

    return max(candidates, key=compute_map)  # A tie keeps the largest prior.
