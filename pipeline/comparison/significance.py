"""Paired tests of the difference in rank-1 between two runs on the same splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike

from reidfuse.data.utils.formatting import format_count
from reidfuse.pipeline.comparison.runs import FoldRecord

CORRECTED_T_TEST, PERSON_RESAMPLING = "corrected-t", "person-resampling"
RESAMPLE_COUNT = 99_999


@dataclass(frozen=True)
class PairedTest:
    """A two-sided `p_value` and the name of its `test`, or else the `reason` that there is none."""

    p_value: float | None = None
    test: str | None = None
    reason: str | None = None


def run_paired_test(folds: Sequence[FoldRecord], baseline_folds: Sequence[FoldRecord]) -> PairedTest:
    """Test whether the rank-1 of `folds` differs from that of `baseline_folds`."""
    if reason := _find_split_mismatch(folds, baseline_folds):
        return PairedTest(reason=reason)
    fold_pairs = list(zip(folds, baseline_folds, strict=True))
    # Folds with the same test persons cannot estimate the between-person variance.
    if len({fold.test_persons for fold in folds}) == 1:
        hit_differences: Counter[str] = Counter()
        for fold, baseline in fold_pairs:
            hit_differences.update(
                {person: hit_count for person, (hit_count, _) in fold.probe_counts.items()}
            )
            hit_differences.subtract(
                {person: hit_count for person, (hit_count, _) in baseline.probe_counts.items()}
            )
        return PairedTest(compute_resampled_p_value(list(hit_differences.values())), PERSON_RESAMPLING)
    person_count = len(frozenset().union(*(fold.train_persons | fold.test_persons for fold in folds)))
    mean_test_person_count = float(np.mean([len(fold.test_persons) for fold in folds]))
    probe_count = min(
        sum(person_probe_count for _, person_probe_count in fold.probe_counts.values()) for fold in folds
    )
    differences = [fold.rank1 - baseline.rank1 for fold, baseline in fold_pairs]
    p_value = compute_corrected_p_value(
        differences, mean_test_person_count / (person_count - mean_test_person_count), 1 / probe_count
    )
    return PairedTest(p_value, CORRECTED_T_TEST)


def compute_corrected_p_value(differences: ArrayLike, test_train_ratio: float, resolution: float) -> float:
    """Return the two-sided p-value of the corrected resampled t-test [1]_.

    Parameters
    ----------
    differences : array of shape (n_folds,)
        At least two.
    test_train_ratio : float
        The number of test persons in a fold, divided by the number of the other persons.
    resolution : float
        The step between possible differences. Its rounding variance is the lower bound of the variance, so
        that equal differences in a few folds do not give p = 0.

    References
    ----------
    .. [1] C. Nadeau and Y. Bengio, "Inference for the Generalization Error", Machine Learning 52, 2003.
    """
    differences = np.asarray(differences, np.float64)
    fold_count, variance = len(differences), max(differences.var(ddof=1), resolution**2 / 12)
    statistic = differences.mean() / np.sqrt((1 / fold_count + test_train_ratio) * variance)
    return float(2 * scipy.special.stdtr(fold_count - 1, -abs(statistic)))


def compute_resampled_p_value(hit_differences: ArrayLike) -> float:
    """Return the two-sided p-value of a paired permutation test that resamples whole persons.

    `hit_differences` has, for each person, the difference between two runs' numbers of probes matched at
    rank 1. Each resample exchanges the two runs for a random half of the persons. The seed is fixed.
    """
    differences = np.asarray(hit_differences, np.int64)
    rng, resampled_sums = np.random.default_rng(0), np.zeros(RESAMPLE_COUNT, np.int64)
    # Among persons with the same magnitude, only the number of positive signs affects the total.
    for magnitude, person_count in zip(*np.unique_counts(np.abs(differences[differences != 0])), strict=True):
        resampled_sums += magnitude * (2 * rng.binomial(person_count, 0.5, RESAMPLE_COUNT) - person_count)
    extreme_count = int(np.count_nonzero(np.abs(resampled_sums) >= abs(differences.sum())))
    return (1 + extreme_count) / (1 + RESAMPLE_COUNT)


def _find_split_mismatch(folds: Sequence[FoldRecord], baseline_folds: Sequence[FoldRecord]) -> str | None:
    for run_description, records in ("its", folds), ("the baseline's", baseline_folds):
        if any(fold.test_digest is None for fold in records):
            return (
                f"{run_description} results.json is from an earlier version, which does not record the splits"
            )
    if len(folds) != len(baseline_folds):
        return f"the splits differ: {format_count(len(folds), 'fold')} against {len(baseline_folds)}"
    for number, (fold, baseline) in enumerate(zip(folds, baseline_folds, strict=True), start=1):
        if (fold.train_persons, fold.test_persons) != (baseline.train_persons, baseline.test_persons):
            return f"the splits differ: fold {number} has other people"
        if fold.test_digest != baseline.test_digest:
            return f"the splits differ: fold {number} has the same people, but other probes or gallery images"
    return None
