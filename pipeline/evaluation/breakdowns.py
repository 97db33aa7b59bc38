"""Accuracy by camera pair, and true-accept rates at fixed false-accept rates."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from reidfuse.pipeline.evaluation.scoring import FoldScores, ScoringSet

FALSE_ACCEPT_RATES = (0.001, 0.01, 0.05, 0.1, 0.2)


def measure_camera_pairs(
    scoring_sets: Sequence[ScoringSet], fold_scores: Sequence[FoldScores]
) -> list[dict[str, Any]]:
    """Return rank-1 for each probe camera within each gallery camera, over the probes of all folds."""
    ranks_by_pair: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for scoring_set, scores in zip(scoring_sets, fold_scores, strict=True):
        if scoring_set.cameras is None:
            continue
        probe_cameras = scoring_set.cameras[scoring_set.probes.first_rows].tolist()
        for gallery_camera, ranks in zip(scoring_set.gallery_cameras, scores.camera_ranks.T, strict=True):
            for probe_index in np.flatnonzero(ranks):
                ranks_by_pair[probe_cameras[probe_index], gallery_camera].append(ranks[probe_index])
    return [
        {
            "probe_camera": probe_camera,
            "gallery_camera": gallery_camera,
            "probe_count": len(ranks),
            "rank1": ranks.count(1) / len(ranks),
        }
        for (probe_camera, gallery_camera), ranks in sorted(ranks_by_pair.items())
    ]


def measure_accept_rates(fold_scores: Sequence[FoldScores]) -> list[dict[str, float | None]]:
    """Return the mean true-accept rates of pairs and of searches at each of `FALSE_ACCEPT_RATES`.

    A search is a false accept if the probe's nearest impostor passes the threshold, as it would if the
    probe's person were absent. It is a true accept if a true match ranks first and passes.
    """
    pair_samples = [(scores.genuine_scores, scores.impostor_scores) for scores in fold_scores]
    search_samples = [
        (
            np.where(scores.fused.ranks == 1, scores.match_distances[scores.has_match], np.inf),
            scores.impostor_distances,
        )
        for scores in fold_scores
    ]
    return [
        {
            "false_accept": rate,
            "pair_true_accept": _average_true_accept_rates(pair_samples, rate),
            "search_true_accept": _average_true_accept_rates(search_samples, rate),
        }
        for rate in FALSE_ACCEPT_RATES
    ]


def _average_true_accept_rates(
    fold_samples: Sequence[tuple[np.ndarray, np.ndarray]], false_accept_rate: float
) -> float | None:
    """Return the mean over (genuine, impostor) samples, or None if one has too few impostors for the rate."""
    true_accept_rates = []
    for genuine, impostor in fold_samples:
        if not (false_accept_count := int(false_accept_rate * len(impostor))):
            return None
        first_rejected_distance = np.partition(impostor, false_accept_count)[false_accept_count]
        true_accept_rates.append(np.mean(genuine < first_rejected_distance))
    return float(np.mean(true_accept_rates))
