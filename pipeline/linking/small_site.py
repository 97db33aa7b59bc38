"""Scoring a site with too few tracks to estimate the distribution of its impostors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, ndtri

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.pipeline.linking.agglomeration import Candidates
from reidfuse.pipeline.matching.labels import Indices
from reidfuse.pipeline.matching.matcher import Matcher

# The mean score of a true match, in impostor standard deviations.
GENUINE_SEPARATION = 2.0
# The fields of `ImpostorModel` for `Matcher.untrained`, from crops of Market-1501 and PETS 2009.
UNTRAINED_IMPOSTORS = 0.59, 0.53, 0.07


@dataclass(frozen=True)
class ImpostorModel:
    """A normal distribution of the fused distance between different persons, across and within cameras."""

    mean_across: float
    mean_within: float
    std: float

    @classmethod
    def from_matcher(cls, matcher: Matcher, cameras: list[str]) -> Self:
        """Return the impostor model of `matcher`, which must be calibrated or untrained, in `cameras`."""
        if matcher.calibration_ is None and matcher.preset.name == "untrained":
            return cls(*UNTRAINED_IMPOSTORS)
        if matcher.calibration_ is None:
            raise InputError(
                f"`model` has no calibration, which linking only {len(cameras)} tracks needs. Omit it."
            )
        cameras_known = bool(matcher.model_.calibration.is_known_camera(cameras).all())
        mean_across, mean_within = (
            matcher.threshold(0.5, 1, cameras_known, same_camera) for same_camera in (0, 1)
        )
        std = (matcher.threshold(0.05, 1, cameras_known, 0) - mean_across) / float(ndtri(0.05))
        return cls(mean_across, mean_within, max(std, 1e-6))


@dataclass(frozen=True, eq=False)
class SmallSiteScorer:
    """Scores all cluster pairs by the likelihood ratio of their mean distance, under a given impostor model.

    The prior odds of a pair fall with the number of clusters.
    """

    distances: np.ndarray
    camera_ids: Indices
    impostors: ImpostorModel

    def __call__(self, clusters: Indices) -> Candidates:
        is_same_camera = self.camera_ids[:, None] == self.camera_ids
        impostor_means = np.where(is_same_camera, self.impostors.mean_within, self.impostors.mean_across)
        score_sums = sum_by_class(
            sum_by_class((impostor_means - self.distances) / self.impostors.std, clusters).T, clusters
        )
        cluster_sizes = np.bincount(clusters)
        first_clusters, second_clusters = np.triu_indices(len(cluster_sizes), 1)
        scores = score_sums[first_clusters, second_clusters] / (
            cluster_sizes[first_clusters] * cluster_sizes[second_clusters]
        )
        log_ratios = GENUINE_SEPARATION * (scores - GENUINE_SEPARATION / 2)
        return Candidates(
            np.column_stack([first_clusters, second_clusters]), expit(log_ratios - np.log(len(cluster_sizes)))
        )
