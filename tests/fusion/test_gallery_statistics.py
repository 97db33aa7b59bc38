import numpy as np
import pytest

from reidfuse.fusion.gallery_statistics import (
    MAX_SAMPLE_SIZE,
    MAX_TAIL_RATIO,
    compute_normal_scores,
    estimate_tail_scale,
    is_out_of_distribution,
    sample_persons,
)


def test_normal_scores_match_simulated_order_statistics(rng):
    expected = np.sort(rng.normal(size=(20_000, 20))).mean(axis=0)

    np.testing.assert_allclose(compute_normal_scores(np.arange(1, 21), 20), expected, atol=0.02)


@pytest.mark.parametrize("sample_size", [30, 128])
def test_tail_scale_of_normal_distances_is_their_standard_deviation(rng, sample_size):
    distances = rng.normal(7, 3, size=(sample_size, sample_size)) - 100 * np.eye(sample_size)

    assert estimate_tail_scale(distances) == pytest.approx(3, rel=0.15)


def test_duplicates_have_bounded_effect_on_tail_scale(rng):
    person_ids = np.arange(100) // 2
    distances = rng.normal(size=(100, 100)) - 100 * (person_ids[:, None] == person_ids)

    assert estimate_tail_scale(distances) == pytest.approx(MAX_TAIL_RATIO, rel=0.15)


def test_tail_scale_is_none_for_few_or_identical_images(rng):
    assert estimate_tail_scale(rng.normal(size=(6, 6))) is None
    assert estimate_tail_scale(np.ones((20, 20))) is None


@pytest.mark.parametrize("person_count", [1, 5, 1000])
def test_sample_is_bounded_and_has_one_image_per_person(rng, person_count):
    person_ids = rng.permutation(np.repeat(np.arange(person_count), 3))

    sampled_ids = person_ids[sample_persons(person_ids)]

    assert len(sampled_ids) == len(set(sampled_ids)) == min(person_count, MAX_SAMPLE_SIZE)


@pytest.mark.parametrize(("shift", "expected"), [(0, False), (3, False), (-2, True)])
def test_gallery_is_out_of_distribution_if_impostor_distances_are_low(calibration, rng, shift, expected):
    person_ids = np.arange(12) // 2
    distances = rng.normal(shift, size=(12, 12)) - 9 * (person_ids[:, None] == person_ids)

    assert is_out_of_distribution(calibration, distances, person_ids) is expected
    assert not is_out_of_distribution(calibration, distances[:2, :2], person_ids[:2])
