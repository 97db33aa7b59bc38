import numpy as np
import pytest
from scipy.special import ndtri

from reidfuse.fusion import GalleryCalibration
from reidfuse.fusion.search_calibration import pool_rows


def measure_accept_rate(gallery, rows, false_accept=0.1):
    return np.mean([row.min() < gallery.adapt(row).compute_threshold(false_accept) for row in rows])


def test_expected_impostors_keep_fitted_threshold_and_probabilities(calibration):
    row = ndtri((np.arange(100) + 0.5) / 100)
    search = GalleryCalibration(calibration, np.arange(100)).adapt(row)

    assert search.compute_threshold(0.1) == pytest.approx(ndtri(1 - 0.9**0.01), abs=0.05)
    np.testing.assert_allclose(search.compute_probabilities(row), calibration.probability(row), atol=0.01)


@pytest.mark.parametrize("gallery_size", [30, 100, 3000])
@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (-1, 1), (-1.5, 0.7), (-5, 0.6), (3, 1)])
def test_false_accept_rate_is_bounded_under_distribution_shift(calibration, rng, gallery_size, shift, scale):
    sample_distances = rng.normal(shift, scale, size=(min(gallery_size, 128),) * 2)
    gallery = GalleryCalibration(calibration, np.arange(gallery_size), sample_distances=sample_distances)
    rows = rng.normal(shift, scale, size=(300, gallery_size))
    assert measure_accept_rate(gallery, rows) < 0.22
    assert measure_accept_rate(gallery, rows[:150], 0.01) < 0.04

    rows[:, 0] -= 6 * scale
    assert measure_accept_rate(gallery, rows[:30]) > 0.9


def test_gallery_distances_increase_true_accept_rate_at_small_scale(calibration, rng):
    rows = rng.normal(-3, 0.2, size=(50, 30)) - 0.2 * 4 * (np.arange(30) == 0)
    sample_distances = rng.normal(-4, 0.2, size=(30, 30))

    assert measure_accept_rate(GalleryCalibration(calibration, np.arange(30)), rows) < 0.1
    assert (
        measure_accept_rate(GalleryCalibration(calibration, np.arange(30), None, sample_distances), rows)
        > 0.7
    )


def test_gallery_distances_lower_accept_rate_of_heavy_tailed_impostors(calibration, rng):
    rows, sample_distances = np.split(-rng.gamma(4, size=(400, 100)), [300])

    rate_without_sample, rate_with_sample = (
        measure_accept_rate(GalleryCalibration(calibration, np.arange(100), None, sample), rows)
        for sample in (None, sample_distances)
    )

    assert rate_with_sample < 0.25 < 0.5 < rate_without_sample


@pytest.mark.parametrize("is_labelled", [True, False])
def test_person_with_many_gallery_images_is_accepted(calibration, rng, is_labelled):
    person_ids = np.arange(200) // 20 if is_labelled else np.arange(200)
    rows = rng.normal(size=(50, 200)) - 5 * (np.arange(200) < 20)
    gallery = GalleryCalibration(calibration, person_ids)

    assert measure_accept_rate(gallery, rows) > 0.95


def test_person_with_most_gallery_images_has_weight_of_one(calibration, rng):
    person_ids = np.r_[np.arange(100), np.full(2000, 100)]
    gallery = GalleryCalibration(calibration, person_ids)
    rows = rng.normal(size=(50, 2100)) * np.where(person_ids == 100, 0.1, 1) + 2 * (person_ids == 100)

    assert np.median([gallery.adapt(row).compute_threshold(0.1) for row in rows]) < -3


@pytest.mark.parametrize("same_camera_count", [1, 5, 50])
def test_false_accept_rate_is_bounded_with_same_camera_offset(calibration, rng, same_camera_count):
    same_camera = np.arange(100) < same_camera_count
    rows = rng.normal(-4, 0.5, size=(200, 100)) - 3 * same_camera

    assert measure_accept_rate(GalleryCalibration(calibration, np.arange(100), same_camera), rows) < 0.2


@pytest.mark.parametrize("gallery_size", [30, 100])
@pytest.mark.parametrize("offset", [-0.7, 0.7])
def test_false_accept_rate_is_bounded_for_biased_estimated_calibration(
    fit_calibration, rng, offset, gallery_size
):
    gallery = GalleryCalibration(fit_calibration(200, offset, estimated=True), np.arange(gallery_size))
    rows = rng.normal(size=(400, gallery_size))
    assert 0.04 < measure_accept_rate(gallery, rows) < 0.2

    rows[:, 0] -= 4
    assert measure_accept_rate(gallery, rows[:100]) > 0.6


def test_fitted_weight_increases_with_training_sample_size(fit_calibration):
    row = ndtri((np.arange(100) + 0.5) / 100)
    small_sample_search, large_sample_search = (
        GalleryCalibration(fit_calibration(person_count), np.arange(100)).adapt(row)
        for person_count in (5, 300)
    )

    assert small_sample_search.fitted_weight < 0.01
    assert large_sample_search.fitted_weight > 0.99


def test_row_pooling_preserves_false_accept_rate(calibration, rng):
    gallery = GalleryCalibration(calibration, np.arange(100))
    pooled_rows = [pool_rows(rows) for rows in rng.normal(size=(300, 4, 100))]

    assert np.mean([spread_ratio for _, spread_ratio in pooled_rows]) == pytest.approx(4**-0.5, abs=0.01)
    is_accepted = [
        row.min() < gallery.adapt(row, spread_ratio).compute_threshold(0.1)
        for row, spread_ratio in pooled_rows
    ]
    assert 0.05 < np.mean(is_accepted) < 0.16


def test_minimum_over_person_has_lower_probability_than_pair(calibration, rng):
    search = GalleryCalibration(calibration, np.arange(400) // 8).adapt(rng.normal(size=400))

    assert search.compute_probabilities([-2], by_person=True) < search.compute_probabilities([-2]) - 0.2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("person_count", [1, 2, 3, 7, 40])
@pytest.mark.parametrize("image_count", [1, 6])
@pytest.mark.parametrize("scale", [0, 1])
def test_outputs_are_finite_and_monotone(calibration, rng, person_count, image_count, scale):
    person_ids = 3 * np.repeat(np.arange(person_count), image_count)
    sample_distances = rng.normal(0, scale, (person_count, person_count))
    gallery = GalleryCalibration(
        calibration, person_ids, np.arange(len(person_ids)) % 2 == 0, sample_distances
    )
    for shift in -8, 0, 8:
        search = gallery.adapt(rng.normal(shift, scale, len(person_ids)))
        thresholds = [search.compute_threshold(rate) for rate in (1e-6, 0.01, 0.1, 0.9)]
        assert np.isfinite(thresholds).all()
        assert (np.diff(thresholds) > 0).all()
        assert (np.diff(search.compute_probabilities(np.linspace(-12, 12, 50))) < 0).all()
