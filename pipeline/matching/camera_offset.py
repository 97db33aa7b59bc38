"""The offset that makes distances within a camera comparable with distances between cameras."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from reidfuse.fusion import Trial
from reidfuse.pipeline.matching.validation import ValidationSplit

# The quantile of the impostor distances that the offset aligns, raised until `MIN_TAIL_PAIRS` lie below it.
ALIGNED_QUANTILE, MIN_TAIL_PAIRS = 0.01, 10


@dataclass(frozen=True)
class CameraOffset:
    """A constant that is added to the fused distance between two images of the same camera.

    Different persons in one camera share its lighting and background. Without the offset they would rank
    ahead of a true match from another camera.

    Attributes
    ----------
    value : float
    cameras : tuple of str
        The training cameras. The offset applies only to these cameras.
    """

    value: float = 0.0
    cameras: tuple[str, ...] = ()

    @classmethod
    def fit(cls, trials: Mapping[ValidationSplit, Trial], cameras: np.ndarray | None) -> Self:
        """Align the lower tails of the fused impostor distances within and between `cameras`."""
        if cameras is None or not trials:
            return cls()
        same_camera_distances, cross_camera_distances = [], []
        for split, trial in trials.items():
            probe_cameras, gallery_cameras = cameras[split.probes, None], cameras[split.gallery]
            is_valid = trial.impostor & (probe_cameras != "") & (gallery_cameras != "")
            same_camera_distances.append(trial.distances[0][is_valid & (probe_cameras == gallery_cameras)])
            cross_camera_distances.append(trial.distances[0][is_valid & (probe_cameras != gallery_cameras)])
        samples = np.concatenate(cross_camera_distances), np.concatenate(same_camera_distances)
        if not (pair_count := min(map(len, samples))):
            return cls()
        quantile = np.clip(MIN_TAIL_PAIRS / pair_count, ALIGNED_QUANTILE, 0.5)
        offset = max(0.0, float(np.quantile(samples[0], quantile) - np.quantile(samples[1], quantile)))
        return cls(offset, tuple(sorted(set(cameras.tolist()) - {""})))

    def apply(
        self, distances: np.ndarray, probe_cameras: np.ndarray | None, gallery_cameras: np.ndarray | None
    ) -> np.ndarray:
        """Add the offset to the probe × gallery matrix `distances` in place, and return it."""
        if self.value and probe_cameras is not None and gallery_cameras is not None:
            for camera in set(self.cameras).intersection(probe_cameras.tolist()):
                distances[probe_cameras == camera] += self.value * (gallery_cameras == camera)
        return distances

    def apply_to_trial(self, trial: Trial, split: ValidationSplit, cameras: np.ndarray | None) -> Trial:
        """Return the fused `trial` of `split` with the offset added."""
        if cameras is None or not split.with_cameras:
            return trial
        distances = self.apply(trial.distances[0].copy(), cameras[split.probes], cameras[split.gallery])
        return replace(trial, distances=distances[None])
