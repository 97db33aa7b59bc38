"""Match probabilities and acceptance thresholds, fitted on the validation splits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.text import match_case
from reidfuse.fusion import Calibration, GalleryCalibration, Trial
from reidfuse.fusion.gallery_statistics import is_out_of_distribution
from reidfuse.fusion.search_calibration import MIN_GALLERY_SIZE
from reidfuse.pipeline.matching.validation import ValidationSplit

MAX_IMPOSTOR_IMAGES = 500


def build_calibration_splits(
    split: ValidationSplit, persons: np.ndarray, cameras: np.ndarray | None
) -> list[ValidationSplit]:
    """Return the splits that `MatchCalibration.fit` needs in addition to an inner fold's own `split`.

    Without `cameras` there are none. Otherwise the first compares one half of the held-out identities with
    the other, because `split` may have no same-camera pairs. The next two repeat both without cameras.
    """
    if cameras is None:
        return []
    rows = np.concatenate([split.probes, split.gallery])
    person_ids = np.unique(persons[rows], return_inverse=True)[1]
    halves = (rows[person_ids % 2 == parity] for parity in (0, 1))
    probes, gallery = (half[:: 1 + len(half) // MAX_IMPOSTOR_IMAGES] for half in halves)
    impostor_split = ValidationSplit(probes, gallery)
    return [impostor_split, replace(split, with_cameras=False), replace(impostor_split, with_cameras=False)]


@dataclass(frozen=True, eq=False)
class MatchCalibration:
    """The calibrations of a model's fused distances.

    Attributes
    ----------
    default : Calibration or None
        None if the model is not calibrated.
    camera_free : Calibration or None
        If the metrics are adapted to `cameras`, the calibration for images from any other camera.
    cameras : tuple of str
        The cameras that the metrics are adapted to.
    trials : tuple of Trial
        The fused validation distances that `default` was fitted on. They are not saved.
    """

    default: Calibration | None = None
    camera_free: Calibration | None = None
    cameras: tuple[str, ...] = ()
    trials: tuple[Trial, ...] = ()

    @classmethod
    def fit(
        cls,
        splits: Sequence[Sequence[ValidationSplit]],
        fused_trials: Mapping[ValidationSplit, Trial],
        cameras: np.ndarray | None,
        estimated: bool = False,
    ) -> Self:
        """Fit on `splits`: for each inner fold, its own split and those of `build_calibration_splits`.

        `estimated` is the parameter of `Calibration`.
        """
        main_splits, *additional_splits = zip(*splits, strict=True)
        trials = tuple(fused_trials[split] for split in main_splits)
        if cameras is None:
            return cls(Calibration(estimated=estimated).fit(trials), trials=trials)

        def select_impostors(split: ValidationSplit, same_camera: bool) -> Trial:
            is_same_camera = cameras[split.probes, None] == cameras[split.gallery]
            return replace(
                fused_trials[split], impostor=fused_trials[split].impostor & (is_same_camera == same_camera)
            )

        def fit_calibration(
            main_splits: Sequence[ValidationSplit], impostor_splits: Sequence[ValidationSplit]
        ) -> Calibration:
            cross_camera_trials = [select_impostors(split, False) for split in main_splits]
            same_camera_trials = [select_impostors(split, True) for split in impostor_splits]
            calibration = Calibration(estimated=estimated).fit(fused_trials[split] for split in main_splits)
            return calibration.fit_cameras(cross_camera_trials, same_camera_trials)

        impostor_splits, camera_free_splits, camera_free_impostor_splits = additional_splits
        default = fit_calibration(main_splits, impostor_splits)
        if np.allclose(fused_trials[main_splits[0]].distances, fused_trials[camera_free_splits[0]].distances):
            return cls(default, trials=trials)
        camera_free = fit_calibration(camera_free_splits, camera_free_impostor_splits)
        return cls(default, camera_free, tuple(sorted(set(cameras.tolist()) - {""})), trials)

    def is_known_camera(self, cameras: ArrayLike | None) -> np.ndarray:
        """Return, for each of `cameras`, whether the metrics are adapted to it."""
        return np.isin(match_case("" if cameras is None else cameras, self.cameras), self.cameras)

    def _select_calibration(self, cameras_known: bool) -> Calibration:
        if self.default is None:
            raise InputError(
                "`false_accept` needs a model that was fitted on labelled persons. Run `reidfuse fit`."
            )
        return self.default if cameras_known else self.camera_free or self.default

    def compute_threshold(
        self, false_accept: float, gallery_size: int, cameras_known: bool, same_camera: int | None
    ) -> float:
        """Return `Calibration.threshold` of the calibration that `cameras_known` selects."""
        return self._select_calibration(cameras_known).threshold(false_accept, gallery_size, same_camera)

    def calibrate_gallery(
        self,
        person_ids: np.ndarray,
        gallery_cameras: np.ndarray,
        probe_cameras: Sequence[str],
        sample_distances: np.ndarray | None,
    ) -> GalleryCalibration:
        """Return the calibration for one person's probes. An empty string is an unknown camera."""
        cameras = [*probe_cameras, *np.unique(gallery_cameras)]
        same_camera = None if "" in cameras else np.isin(gallery_cameras, probe_cameras)
        calibration = self._select_calibration(bool(self.is_known_camera(cameras).all()))
        return GalleryCalibration(calibration, person_ids, same_camera, sample_distances)

    def supports_gallery(
        self, person_ids: np.ndarray, cameras: np.ndarray, compute_distances: Callable[[], np.ndarray]
    ) -> bool:
        """Return whether searches in a gallery have probabilities and thresholds.

        `compute_distances` returns the square matrix between its images. It is only called for a gallery of
        fewer than `MIN_GALLERY_SIZE` images, which must resemble the training images.
        """
        if self.default is None or len(person_ids) >= MIN_GALLERY_SIZE:
            return self.default is not None
        calibration = self._select_calibration(bool(self.is_known_camera(cameras).all()))
        return not is_out_of_distribution(calibration, compute_distances(), person_ids)


def format_error_rates(calibration: Calibration, trials: Sequence[Trial], false_accept: float = 0.1) -> str:
    """Return a summary of the searches in the fused validation `trials`, at the rate `false_accept`.

    Each probe is searched once without its person's images, as an impostor, and once with them.
    """
    get_gallery_calibration = cache(
        lambda gallery_size: GalleryCalibration(calibration, np.arange(gallery_size))
    )

    def is_accepted(row: np.ndarray) -> bool:
        return bool(row.min() < get_gallery_calibration(len(row)).adapt(row).compute_threshold(false_accept))

    false_accepts, rank1_matches, true_accepts, gallery_sizes = [], [], [], []
    for trial in trials:
        for row, genuine, impostor in zip(trial.distances[0], trial.genuine, trial.impostor, strict=True):
            if impostor.any():
                false_accepts.append(is_accepted(row[impostor]))
                gallery_sizes.append(np.count_nonzero(genuine | impostor))
            if impostor.any() and genuine.any():
                rank1_matches.append(row[genuine].min() < row[impostor].min())
                true_accepts.append(rank1_matches[-1] and is_accepted(row[genuine | impostor]))
    summary = (
        f"{len(gallery_sizes):,} held-out probes in galleries of about {np.median(gallery_sizes):,.0f} "
        f"images, at a false-accept rate of {false_accept:g}: {np.mean(false_accepts):.0%} of impostors "
        "were accepted"
    )
    if calibration.estimated or not rank1_matches:
        return f"{summary}. The identities are estimated, so the rate of true matches is unknown."
    return (
        f"{summary}, and {np.mean(true_accepts):.0%} of true matches (rank-1 {np.mean(rank1_matches):.0%})."
    )
