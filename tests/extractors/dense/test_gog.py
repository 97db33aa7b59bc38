import numpy as np
import pytest

from reidfuse.extractors import GOG, Crop
from reidfuse.extractors.dense._log_euclidean import embed_gaussians
from reidfuse.extractors.dense.gog import (
    STRIPES,
    compute_mirror_permutation,
    compute_patch_vectors,
    pool_stripes,
)


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(0, 256, (6, 128, 48, 3), np.uint8)


@pytest.mark.parametrize("color_space", ["rgb", "lab", "hsv", "nrng"])
def test_stripes_match_reference_implementation(shared_directory, color_space):
    reference = np.load(shared_directory / "reference/descriptors.npz")
    paths = [shared_directory / "data/VIPeR" / file_name for file_name in reference["names"]]
    expected = reference[f"gog_{color_space}"]

    stripes = GOG(color_spaces=[color_space], normalize=False).transform(paths).reshape(expected.shape)

    assert (np.linalg.norm(stripes - expected, axis=2) < 5e-4 * np.linalg.norm(expected, axis=2)).all()


def test_each_color_space_has_unit_length(images):
    descriptors = GOG().transform(images)

    assert descriptors.shape == (6, 27622)
    assert descriptors.dtype == np.float32
    for block in np.split(descriptors, [7567, 2 * 7567, 3 * 7567], axis=1):
        np.testing.assert_allclose(np.linalg.norm(block, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("mirror", [False, True])
def test_descriptor_is_batch_independent(images, mirror):
    extractor = GOG(mirror=mirror)

    np.testing.assert_array_equal(
        extractor.transform(images), [extractor.transform([image])[0] for image in images]
    )


@pytest.mark.parametrize(
    ("top_color", "bottom_color"), [(0, 0), (255, 255), (0, 255), ((0, 0, 255), (255, 0, 0))]
)
def test_descriptor_is_finite_for_uniform_crops(top_color, bottom_color):
    image = np.empty((128, 48, 3), np.uint8)
    image[:64], image[64:] = top_color, bottom_color

    assert np.isfinite(GOG().transform([image])).all()


@pytest.mark.parametrize(("row", "column"), [(0, 0), (1, 5), (2, 23), (31, 11), (63, 0), (63, 23)])
def test_patch_vector_matches_numpy_covariance(images, row, column):
    luma = np.pad(np.floor(images[0] @ np.array([299, 587, 114]) * 219 / 255000 + 0.5), 1)
    right_difference, up_difference = luma[1:-1, 2:] - luma[1:-1, :-2], luma[:-2, 1:-1] - luma[2:, 1:-1]
    angles = np.arctan2(up_difference, right_difference)[..., None] - np.radians([-90, 180, 90, 0])
    votes = np.maximum(1 - np.abs(np.angle(np.exp(1j * angles))) / (np.pi / 2), 0)
    gradients = votes * np.hypot(right_difference, up_difference)[..., None] / 235
    features = np.dstack([(np.indices((128, 48))[0] + 1) / 128, gradients, images[0] / 255])
    samples = features[max(2 * row - 2, 0) : 2 * row + 3, max(2 * column - 2, 0) : 2 * column + 3]
    block = np.zeros((9, 9), np.float32)
    block[:-1, :-1], block[:-1, -1] = np.cov(samples.reshape(-1, 8).T), samples.mean(axis=(0, 1))

    patch_grid = compute_patch_vectors(Crop(images[0]), "rgb").transpose(2, 0, 1).reshape(64, 24, 45)

    np.testing.assert_allclose(patch_grid[row, column], embed_gaussians(block[np.triu_indices(9)]), atol=1e-3)


def test_pooling_gives_the_weighted_mean_and_covariance(images):
    patches = compute_patch_vectors(Crop(images[0]), "rgb")
    weights = np.random.default_rng(1).random((64, 24))
    patch_grid = patches.transpose(2, 0, 1).reshape(64, 24, 45)
    samples, sample_weights = patch_grid[6:20].reshape(-1, 45), weights[6:20].ravel()

    block = np.zeros((46, 46))
    block[np.triu_indices(46)] = pool_stripes(patches, weights, ((12, 40),))[0]

    covariance = np.cov(samples.T, aweights=sample_weights, bias=True)
    np.testing.assert_allclose(block[:-1, :-1], np.triu(covariance), atol=1e-5)
    np.testing.assert_allclose(block[:-1, -1], np.average(samples, axis=0, weights=sample_weights), atol=1e-5)


@pytest.mark.parametrize(("color_space", "n_channels"), [("rgb", 3), ("nrng", 2)])
def test_mirror_permutation_matches_flipped_crop(images, color_space, n_channels):
    # A flip about column 22 maps patches to patches; the weights exclude the borders.
    flipped_image = np.roll(images[0, :, ::-1], -3, axis=1)
    weights = np.zeros((64, 24))
    weights[:, 2:21] = 1

    original_vectors, expected = (
        embed_gaussians(pool_stripes(compute_patch_vectors(Crop(image), color_space), weights, STRIPES))
        for image in (images[0], flipped_image)
    )

    np.testing.assert_allclose(
        original_vectors[:, compute_mirror_permutation(n_channels)], expected, atol=5e-3
    )


def test_mirror_averages_with_the_permuted_descriptor(images):
    unmirrored_vectors, mirrored_vectors = (
        GOG(color_spaces=["hsv"], normalize=False, mirror=mirror).transform(images).reshape(-1, 1081)
        for mirror in (False, True)
    )

    np.testing.assert_allclose(
        2 * mirrored_vectors - unmirrored_vectors,
        unmirrored_vectors[:, compute_mirror_permutation(3)],
        atol=1e-5,
    )


def test_regions_match_stripes(images):
    extractor = GOG(color_spaces=["nrng", "rgb"], normalize=False)
    modified_image = images[0].copy()
    modified_image[-8:] = 0
    original_descriptor, modified_descriptor = extractor.transform([images[0], modified_image])

    regions = list(extractor.regions().values())

    np.testing.assert_array_equal(np.sort(np.concatenate(regions)), np.arange(7 * (703 + 1081)))
    assert [
        np.allclose(original_descriptor[columns], modified_descriptor[columns], atol=0.01)
        for columns in regions
    ] == [True] * 6 + [False]


@pytest.mark.parametrize("color_spaces", [[], ["xyz"], "rgb"])
def test_invalid_color_spaces_error_lists_choices(images, color_spaces):
    with pytest.raises(ValueError, match="rgb, lab, hsv, nrng"):
        GOG(color_spaces=color_spaces).transform(images)
