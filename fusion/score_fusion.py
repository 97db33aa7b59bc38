"""Score-level fusion of several distance matrices."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from reidfuse.data.utils.errors import InputError
from reidfuse.fusion.normalizers import NORMALIZERS, Normalizer
from reidfuse.fusion.trial import Trial, check_finite, check_trials, pool_scores
from reidfuse.fusion.weightings import WEIGHTINGS, Weighting
from reidfuse.metrics.evaluation.masks import match_masks

Matrices = Iterable[ArrayLike] | Mapping[Any, ArrayLike]

# A matrix is rejected as a similarity if, on average, more than this fraction of a probe's impostors are
# smaller than its true match, and that average exceeds one half by MIN_REVERSAL_Z_SCORE standard errors.
MIN_REVERSED_FRACTION = 0.6
MIN_REVERSAL_Z_SCORE = 3.5


class ScoreFusion(BaseEstimator):
    """A weighted sum of normalized distances, after [1]_.

    Fit it on identities that were held out from the features' metrics. A metric's distances on its own
    training pairs are optimistically biased.

    Parameters
    ----------
    normalizer : str or Normalizer, default="zscore"
        A name in `NORMALIZERS`, or an instance, which is copied for each feature.
    weighting : str or Weighting, default="listwise"
        A name in `WEIGHTINGS`, or an instance.

    Attributes
    ----------
    normalizers_ : list of Normalizer
    weights_ : ndarray of shape (n_features,)
        Non-negative, with sum 1.
    keys_ : list or None
        The features' keys, in order, if `fit` was given a mapping.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.

    Examples
    --------
    >>> distances = {"color": [[1, 5], [5, 1]], "texture": [[30, 10], [10, 30]]}
    >>> fusion = ScoreFusion(weighting="dprime").fit(distances, ["ann", "bo"], ["ann", "bo"])
    >>> fusion.weights_.tolist()
    [1.0, 0.0]
    >>> fusion.transform({"color": [[3, 7]], "texture": [[20, 20]]}).tolist()
    [[0.0, 2.0]]
    """

    def __init__(
        self, normalizer: str | Normalizer = "zscore", weighting: str | Weighting = "listwise"
    ) -> None:
        self.normalizer = normalizer
        self.weighting = weighting

    def fit(
        self,
        distances: Matrices,
        probe_persons: ArrayLike,
        gallery_persons: ArrayLike,
        probe_cameras: ArrayLike | None = None,
        gallery_cameras: ArrayLike | None = None,
    ) -> Self:
        """Fit the normalizers and weights on one gallery.

        Parameters
        ----------
        distances : sequence or mapping of arrays of shape (n_probes, n_gallery)
            One matrix per feature. Smaller is closer. A matrix whose genuine pairs are significantly
            larger than its impostor pairs raises `InputError`, so negate similarities.
        probe_persons, gallery_persons : sequences of strings or integers
        probe_cameras, gallery_cameras : sequences of strings or integers, optional
            If given, same-person, same-camera pairs are excluded.
        """
        matrices = _check_matrices(distances)
        genuine_mask, impostor_mask = match_masks(
            probe_persons, gallery_persons, probe_cameras, gallery_cameras
        )
        feature_key, first_matrix = next(iter(matrices.items()))
        if first_matrix.shape != genuine_mask.shape:
            raise InputError(
                f"Matrix {feature_key!r} has shape {first_matrix.shape}, but there are "
                f"{genuine_mask.shape[0]} `probe_persons` and {genuine_mask.shape[1]} `gallery_persons`. "
                "Pass one label for each row and column."
            )
        for feature_key, matrix in matrices.items():
            _check_direction(matrix, feature_key, genuine_mask, impostor_mask)
        self.fit_trials([Trial(np.stack(list(matrices.values())), genuine_mask, impostor_mask)])
        self.keys_ = list(matrices) if isinstance(distances, Mapping) else None
        return self

    def fit_trials(self, trials: Iterable[Trial], fixed_weights: Mapping[int, float] | None = None) -> Self:
        """Fit on several galleries of any sizes. Scores are pooled; ranks are computed per trial.

        `fixed_weights` maps feature indices to weights. The weighting divides the rest among the others.
        """
        weighting = _create_method(self.weighting, Weighting, WEIGHTINGS)
        trials, fixed_weights = check_trials(trials), fixed_weights or {}
        normalizers = fit_normalizers(self.normalizer, trials)
        weights = np.array([fixed_weights.get(index, 0.0) for index in range(len(normalizers))])
        if free_indices := [index for index in range(len(weights)) if index not in fixed_weights]:
            free_feature_trials = (
                [replace(trial, distances=trial.distances[free_indices]) for trial in trials]
                if fixed_weights
                else trials
            )
            weighting.fit(
                [
                    normalize(trial, [normalizers[index] for index in free_indices])
                    for trial in free_feature_trials
                ]
            )
            weights[free_indices] = (1 - weights.sum()) * weighting.weights_
        self.weights_ = weights
        self.normalizers_ = normalizers
        self.keys_ = None
        return self

    def transform(self, distances: Matrices) -> NDArray[np.float64]:
        """Return the fused distances, of shape (n_probes, n_gallery).

        Parameters
        ----------
        distances : sequence or mapping of arrays of shape (n_probes, n_gallery)
            The features of `fit`, under the same keys or in the same order.
        """
        check_is_fitted(self)
        matrices_by_key = _check_matrices(distances)
        if self.keys_ is not None and isinstance(distances, Mapping):
            if set(matrices_by_key) != set(self.keys_):
                raise InputError(
                    f"`distances` must have the keys of `fit`, {self.keys_}, got {[*matrices_by_key]}."
                )
            matrices_by_key = {feature_key: matrices_by_key[feature_key] for feature_key in self.keys_}
        matrices = list(matrices_by_key.values())
        if len(matrices) != len(self.weights_):
            raise InputError(f"`distances` must have {len(self.weights_)} matrices, got {len(matrices)}.")
        return sum_distances(enumerate(matrices), self.weights_, self.normalizers_)


def sum_distances(
    matrices: Iterable[tuple[int, np.ndarray]], weights: np.ndarray, normalizers: Sequence[Normalizer] = ()
) -> NDArray[np.float64]:
    """Return the weighted sum of (feature index, matrix) pairs, normalized if `normalizers` is given.

    It holds one matrix at a time and does not validate it. Features of weight 0 may be omitted.
    """
    fused_distances = np.zeros(())
    for index, matrix in matrices:
        if weights[index]:
            fused_distances = fused_distances + weights[index] * (
                normalizers[index].transform(matrix) if normalizers else matrix
            )
    return fused_distances


def fit_normalizers(normalizer: str | Normalizer, trials: Iterable[Trial]) -> list[Normalizer]:
    """Return a normalizer for each feature, fitted on the pooled scores of the trials."""
    trials = check_trials(trials)
    return [
        _create_method(normalizer, Normalizer, NORMALIZERS).fit(*pool_scores(trials, feature))
        for feature in range(len(trials[0].distances))
    ]


def normalize(trial: Trial, normalizers: Sequence[Normalizer]) -> Trial:
    """Return the trial with each feature normalized, as `Weighting.fit` requires."""
    is_linear = all(normalizer.is_linear for normalizer in normalizers)
    normalized_distances = np.empty(trial.distances.shape, trial.distances.dtype if is_linear else np.float64)
    for normalizer, matrix, output_matrix in zip(
        normalizers, trial.distances, normalized_distances, strict=True
    ):
        output_matrix[...] = normalizer.transform(matrix)
    return replace(trial, distances=normalized_distances)


def _create_method[T](method: str | T, base_class: type[T], registry: Mapping[str, type[T]]) -> T:
    if isinstance(method, base_class):
        return clone(method)
    if not isinstance(method, str) or method not in registry:
        parameter_name = base_class.__name__.lower()
        raise InputError(f"Unknown {parameter_name} {method!r}. Choose from: {', '.join(registry)}.")
    return registry[method]()


def _check_direction(
    matrix: np.ndarray, feature_key: object, genuine_mask: np.ndarray, impostor_mask: np.ndarray
) -> None:
    """Raise `InputError` if a rank-sum test shows that larger values of `matrix` are closer."""
    rows = np.flatnonzero(genuine_mask.any(axis=1) & impostor_mask.any(axis=1))
    if not len(rows):
        return
    # One genuine pair per person, so that the ranks are independent.
    columns, first_rows = np.unique(genuine_mask[rows].argmax(axis=1), return_index=True)
    rows = rows[first_rows]
    impostor_counts = impostor_mask[rows].sum(axis=1)
    is_reversed = impostor_mask[rows] & (matrix[rows] < matrix[rows, columns, None])
    reversed_fraction = np.mean(is_reversed.sum(axis=1) / impostor_counts)
    standard_error = np.sqrt(np.mean((impostor_counts + 2) / (12 * impostor_counts)) / len(rows))
    if reversed_fraction > max(MIN_REVERSED_FRACTION, 0.5 + MIN_REVERSAL_Z_SCORE * standard_error):
        raise InputError(
            f"Matrix {feature_key!r} contains similarities: a true match has a larger value than "
            f"{reversed_fraction:.0%} of its impostors. Smaller must be closer, so negate the matrix."
        )


def _check_matrices(distances: Matrices) -> dict[Any, np.ndarray]:
    """Return finite matrices of one shape, by key or else by index."""
    keyed_matrices = distances.items() if isinstance(distances, Mapping) else enumerate(distances)
    matrices = {feature_key: np.asarray(array_like) for feature_key, array_like in keyed_matrices}
    if not matrices:
        raise InputError("`distances` is empty. Pass at least one distance matrix.")
    first_key, first_matrix = next(iter(matrices.items()))
    for feature_key, matrix in matrices.items():
        if matrix.ndim != 2 or matrix.dtype.kind not in "fiub":
            raise InputError(
                f"Matrix {feature_key!r} is {matrix.dtype} of shape {matrix.shape}. "
                "Pass a list or a mapping of numeric matrices, each of shape (n_probes, n_gallery)."
            )
        if matrix.shape != first_matrix.shape:
            raise InputError(
                f"Matrix {feature_key!r} has shape {matrix.shape}, but matrix {first_key!r} has "
                f"{first_matrix.shape}. All matrices must have the same probes and the same gallery."
            )
        check_finite(matrix, feature_key)
    return matrices
