"""Held-out distance matrices with their genuine and impostor masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError

# The lower bound of every standard deviation and width that is used as a divisor.
EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class Trial:
    """Distances from probes to one gallery, for identities that were held out from every metric.

    Attributes
    ----------
    distances : ndarray of shape (n_features, n_probes, n_gallery)
        Smaller is closer.
    genuine, impostor : bool ndarrays of shape (n_probes, n_gallery)
        The same-person and different-person pairs, as from `reidfuse.metrics.match_masks`.
    """

    distances: NDArray[np.floating]
    genuine: NDArray[np.bool_]
    impostor: NDArray[np.bool_]

    def __post_init__(self) -> None:
        distances = np.asarray(self.distances)
        object.__setattr__(self, "distances", distances.astype(np.result_type(distances, "f4"), copy=False))
        object.__setattr__(self, "genuine", np.asarray(self.genuine, bool))
        object.__setattr__(self, "impostor", np.asarray(self.impostor, bool))
        if distances.ndim != 3 or not distances.shape[1:] == self.genuine.shape == self.impostor.shape:
            raise InputError(
                "`distances` must have shape (features, probes, gallery), and `genuine` and `impostor` "
                f"(probes, gallery), got {distances.shape}, {self.genuine.shape} and {self.impostor.shape}."
            )
        for feature, matrix in enumerate(self.distances):
            check_finite(matrix, feature)


def check_finite(matrix: np.ndarray, feature_key: object) -> None:
    """Raise `InputError` with `feature_key` and the index of the first NaN or infinity in `matrix`."""
    if not np.isfinite(matrix).all():
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        value_name = "NaN" if np.isnan(matrix[row, column]) else "infinity"
        raise InputError(
            f"Matrix {feature_key!r} must be finite, but has {value_name} at row {row}, column {column}."
        )


def check_trials(trials: Iterable[Trial], require_genuine: bool = True) -> list[Trial]:
    """Return the non-empty `trials`. Raise `InputError` unless they have genuine and impostor pairs."""
    trials = [trial for trial in trials if trial.distances.size]
    if require_genuine and not any(trial.genuine.any() for trial in trials):
        raise InputError(
            "No probe has a true match in the gallery, so there is nothing to fit. Check that both sides use "
            "the same person labels and, if cameras are given, that some person appears in two of them."
        )
    if not any(trial.impostor.any() for trial in trials):
        raise InputError("There are no impostor pairs to fit on. Pass at least 2 persons.")
    if len(feature_counts := {len(trial.distances) for trial in trials}) > 1:
        raise InputError(f"`trials` must have the same number of features, got {sorted(feature_counts)}.")
    return trials


def pool_scores(trials: Sequence[Trial], feature: int) -> tuple[np.ndarray, np.ndarray]:
    """Return one feature's genuine and impostor scores from all trials, in the same order for any feature."""
    genuine_scores = [trial.distances[feature][trial.genuine] for trial in trials]
    impostor_scores = [trial.distances[feature][trial.impostor] for trial in trials]
    if len(trials) == 1:
        return genuine_scores[0], impostor_scores[0]
    return np.concatenate(genuine_scores), np.concatenate(impostor_scores)
