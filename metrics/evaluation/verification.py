"""Verification measures: the error rates of a distance threshold."""

import numpy as np
from numpy.typing import ArrayLike

from reidfuse.data.utils.errors import InputError


def equal_error_rate(genuine_scores: ArrayLike, impostor_scores: ArrayLike) -> float:
    """Return the error rate at which false accepts and false rejects are equally frequent.

    A pair is accepted if its distance is <= the threshold. Rates are interpolated between thresholds.

    Parameters
    ----------
    genuine_scores, impostor_scores : arrays
        The distances of same-person pairs and of different-person pairs. Smaller is closer.

    Examples
    --------
    >>> equal_error_rate([1, 2, 3, 6], [4, 7, 8, 9])
    0.25
    """
    sorted_genuine, sorted_impostor = np.sort(genuine_scores, axis=None), np.sort(impostor_scores, axis=None)
    for pair_type, scores in ("genuine", sorted_genuine), ("impostor", sorted_impostor):
        if not len(scores) or np.isnan(scores[-1]):
            error_description = "contains NaN" if len(scores) else "is empty"
            raise InputError(
                f"`{pair_type}_scores` {error_description}. Pass at least one distance, and no NaN."
            )

    # The error curve has its breakpoints just below and at each genuine score.
    thresholds = np.unique(sorted_genuine)

    def compute_accept_rates(scores: np.ndarray) -> np.ndarray:
        accept_counts = np.column_stack([scores.searchsorted(thresholds, side) for side in ("left", "right")])
        return accept_counts.ravel() / len(scores)

    false_accept_rates = compute_accept_rates(sorted_impostor)
    false_reject_rates = 1 - compute_accept_rates(sorted_genuine)
    return float(np.interp(0, false_accept_rates - false_reject_rates, false_reject_rates))
