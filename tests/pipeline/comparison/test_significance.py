from itertools import product

import numpy as np
import pytest
from scipy import stats

from reidfuse.pipeline.comparison import significance
from reidfuse.pipeline.comparison.runs import FoldRecord, Measures
from reidfuse.pipeline.comparison.significance import (
    compute_corrected_p_value,
    compute_resampled_p_value,
    run_paired_test,
)


def build_fold(hits_by_person, train_persons):
    """Return a fold in which each test person has one probe."""
    return FoldRecord(
        **dict.fromkeys(Measures.model_fields, np.mean(list(hits_by_person.values()))),
        train_persons=set(train_persons),
        test_persons=set(hits_by_person),
        test_digest="".join(hits_by_person),
        probe_counts={person: (hit_count, 1) for person, hit_count in hits_by_person.items()},
    )


def test_corrected_p_value_without_overlap_equals_paired_t_test():
    differences = [0.02, 0.05, -0.01, 0.03]

    expected = stats.ttest_1samp(differences, 0).pvalue
    assert compute_corrected_p_value(differences, 0, 1e-3) == pytest.approx(expected)


def test_correction_uses_ratio_of_test_to_training_persons():
    baseline = [build_fold({"a": 0, "b": 0}, "cdef"), build_fold({"c": 0, "d": 0}, "abef")]
    folds = [build_fold({"a": 1, "b": 1}, "cdef"), build_fold({"c": 1, "d": 0}, "abef")]

    paired_test = run_paired_test(folds, baseline)

    statistic = 0.75 / np.sqrt((1 / 2 + 2 / 4) * 0.125)
    assert (paired_test.test, paired_test.p_value) == (
        "corrected-t",
        pytest.approx(2 * stats.cauchy.sf(statistic)),
    )


def test_equal_differences_of_one_probe_are_not_significant():
    assert compute_corrected_p_value([0.1, 0.1, 0.1], 1, 0.1) > 0.05


def test_resampled_p_value_approximates_exact_enumeration():
    differences = np.array([3, 1, 1, -1, 2, 0, 4, 1, -2])
    permuted_sums = np.array(list(product((-1, 1), repeat=len(differences)))) @ differences

    expected = np.mean(np.abs(permuted_sums) >= differences.sum())
    assert compute_resampled_p_value(differences) == pytest.approx(expected, abs=0.005)


def test_many_probes_of_one_person_are_not_significant():
    assert compute_resampled_p_value([40] + [0] * 39) == 1
    assert compute_resampled_p_value([1] * 40) < 0.001


@pytest.mark.parametrize("fold_count", [1, 3])
def test_folds_with_same_test_persons_are_resampled_by_person(fold_count):
    baseline, fold = (build_fold(dict.fromkeys("abc", hit_count), "de") for hit_count in (0, 1))

    paired_test = run_paired_test([fold] * fold_count, [baseline] * fold_count)

    assert (paired_test.test, paired_test.p_value) == ("person-resampling", pytest.approx(2 / 8, abs=0.01))


def test_equal_methods_on_overlapping_folds_are_rejected_at_nominal_rate():
    rng = np.random.default_rng(0)
    person_count, fold_count, corrected_p_values, uncorrected_p_values = 100, 10, [], []
    for _ in range(1000):
        # Each method matches a fixed random half of the persons, whichever fold they are in.
        person_differences = np.subtract(*rng.integers(0, 2, (2, person_count)))
        test_sets = rng.random((fold_count, person_count)).argsort(axis=1)[:, : person_count // 2]
        differences = person_differences[test_sets].mean(axis=1)
        corrected_p_values.append(compute_corrected_p_value(differences, 1, 2 / person_count))
        uncorrected_p_values.append(compute_corrected_p_value(differences, 0, 2 / person_count))

    assert 0.02 < np.mean(np.less(corrected_p_values, 0.05)) < 0.08
    assert np.mean(np.less(uncorrected_p_values, 0.05)) > 0.4


def test_equal_methods_on_fixed_split_are_rejected_at_nominal_rate(monkeypatch):
    monkeypatch.setattr(significance, "RESAMPLE_COUNT", 499)
    rng, p_values = np.random.default_rng(0), []
    for _ in range(500):
        hit_counts = rng.binomial(rng.integers(1, 6, 60), rng.beta(0.3, 0.3, (2, 60)))
        p_values.append(compute_resampled_p_value(np.subtract(*hit_counts)))

    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.08
