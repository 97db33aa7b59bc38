import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import MSCRDistance


def make_blobs(rows, colors):
    blobs = np.ones((len(rows), 9), np.float32)
    blobs[:, 1], blobs[:, 6:] = rows, np.reshape(colors, (-1, 3))
    return blobs


def convert_to_lab(colors):
    return cv2.cvtColor(colors[None], cv2.COLOR_RGB2Lab)[0]


def compute_reference_differences(probe, candidate):
    smaller_set, larger_set = (probe, candidate) if len(probe) <= len(candidate) else (candidate, probe)
    row_deltas, color_deltas = (
        cdist(smaller_set[:, 1:2], larger_set[:, 1:2]),
        cdist(convert_to_lab(smaller_set[:, 6:]), convert_to_lab(larger_set[:, 6:])),
    )
    matches = (0.4 * row_deltas / row_deltas.max() + 0.6 * color_deltas / color_deltas.max()).argmin(axis=1)
    is_inlier = [
        min_deltas <= min_deltas.mean() + 3.5 * min_deltas.std()
        for min_deltas in (row_deltas.min(1), color_deltas.min(1))
    ]
    inliers = np.flatnonzero(is_inlier[0] & is_inlier[1])
    return row_deltas[inliers, matches[inliers]].mean(), color_deltas[inliers, matches[inliers]].mean()


def test_unfitted_distances_match_hand_computed_values():
    black, white = (0, 0, 0), (1, 1, 1)
    gallery = [make_blobs([16, 90], [black, white]), make_blobs([10], [white]), make_blobs([], [])]

    distances = MSCRDistance().pairwise([make_blobs([10], [black])], gallery)

    np.testing.assert_allclose(distances, [[0.4 * 6 / 30, 0.6 * 100 / 35, 1]], atol=1e-4)


def test_fitted_distances_match_definition():
    rng = np.random.default_rng(0)
    blob_sets = [
        make_blobs(rng.uniform(0, 128, blob_count), rng.random((blob_count, 3)))
        for blob_count in (5, 9, 20, 9, 30, 2)
    ]
    differences = np.array(
        [
            [compute_reference_differences(probe, candidate) for candidate in blob_sets[3:]]
            for probe in blob_sets[:3]
        ]
    )

    metric = MSCRDistance().fit(blob_sets, cameras=list("aaabbb"))

    # The two directions differ between sets of equal size.
    reverse_differences = compute_reference_differences(blob_sets[3], blob_sets[1])
    np.testing.assert_allclose(
        metric.maxima_, np.maximum(differences.max(axis=(0, 1)), reverse_differences), rtol=1e-4
    )
    np.testing.assert_allclose(
        metric.pairwise(blob_sets[:3], blob_sets[3:]), differences / metric.maxima_ @ [0.4, 0.6], rtol=1e-4
    )


def test_outlier_blob_is_ignored():
    common_blobs = make_blobs(np.arange(20), np.zeros((20, 3)))
    probe, candidate = (
        np.vstack([common_blobs, make_blobs([120], (1, 0, 0))]),
        np.vstack([common_blobs, common_blobs]),
    )

    assert MSCRDistance().pairwise([probe], [candidate]) == 0


def test_invalid_descriptor_shape_raises():
    with pytest.raises(InputError, match="MSCRDistance is expecting 1152 features"):
        MSCRDistance().pairwise(np.ones((2, 30)), np.ones((2, 30)))
    with pytest.raises(InputError, match="9 values"):
        MSCRDistance().fit([np.ones((4, 5))])
