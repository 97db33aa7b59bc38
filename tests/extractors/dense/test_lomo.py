import numpy as np
import pytest

from reidfuse.extractors import LOMO


@pytest.fixture
def images():
    return np.random.default_rng(0).integers(0, 256, (3, 128, 48, 3), np.uint8)


def split_blocks(descriptor):
    return [block.reshape(40, -1) for block in np.split(descriptor, [40 * 512, 40 * (512 + 81)])]


def test_descriptor_matches_reference_implementation(shared_directory):
    reference = np.load(shared_directory / "reference/descriptors.npz")
    paths = [shared_directory / "data/VIPeR" / file_name for file_name in reference["names"]]

    np.testing.assert_allclose(LOMO(retinex=False).transform(paths), reference["lomo"], atol=1e-6)


def test_color_counts_match_known_values():
    image = np.zeros((128, 48, 3), np.uint8)
    image[:3, :20] = 0, 255, 0  # hue 2, saturation 7, value 7

    color_block, _, _ = split_blocks(LOMO(retinex=False).transform([image])[0])

    counts = np.expm1(
        color_block[0] / color_block[0, 0] * np.log(101)
    )  # the windows on the right are all black
    expected = np.zeros(512)
    expected[[0, 2 + 8 * 7 + 64 * 7]] = 100, 30
    np.testing.assert_allclose(counts, expected, rtol=1e-5)


@pytest.mark.parametrize("retinex", [False, True])
@pytest.mark.parametrize("level", [0, 255])
def test_uniform_crop_fills_one_bin_per_row(level, retinex):
    for block in split_blocks(LOMO(retinex=retinex).transform([np.full((128, 48, 3), level, np.uint8)])[0]):
        np.testing.assert_allclose(block[block != 0], np.full(40, 40**-0.5), rtol=1e-5)


def test_retinex_changes_only_the_colors(images):
    with_retinex, without_retinex = (LOMO(retinex=retinex).transform(images) for retinex in (True, False))

    assert with_retinex.shape == (3, 26960)
    assert not np.allclose(with_retinex[:, :20480], without_retinex[:, :20480])
    np.testing.assert_array_equal(with_retinex[:, 20480:], without_retinex[:, 20480:])


def test_descriptor_is_batch_independent(images):
    np.testing.assert_array_equal(
        LOMO().transform(images), [LOMO().transform([image])[0] for image in images]
    )


def test_mirror_equals_average_for_symmetric_windows(images):
    # At full scale the windows cover columns 0..44, and the remaining columns equal edge padding.
    image = images[0]
    image[:, 45:] = image[:, 44:45]
    flipped_image = np.pad(image[:, 44::-1], ((0, 0), (0, 3), (0, 0)), "edge")

    def describe_full_scale(extractor, pixels):
        return np.hstack(
            [
                block[:24] / np.linalg.norm(block[:24])
                for block in split_blocks(extractor.transform([pixels])[0])
            ]
        )

    descriptor_sum = describe_full_scale(LOMO(retinex=False), image) + describe_full_scale(
        LOMO(retinex=False), flipped_image
    )
    expected = np.hstack(
        [block / np.linalg.norm(block) for block in np.split(descriptor_sum, [512, 593], axis=1)]
    )
    np.testing.assert_allclose(
        describe_full_scale(LOMO(retinex=False, mirror=True), image), expected, atol=1e-6
    )


def test_regions_are_ordered_top_to_bottom(images):
    modified_image = images[0].copy()
    modified_image[:8] = 0
    original_nonzero, modified_nonzero = LOMO(retinex=False).transform([images[0], modified_image]) > 0

    regions = list(LOMO().regions().values())

    np.testing.assert_array_equal(np.sort(np.concatenate(regions)), np.arange(26960))
    assert [
        np.array_equal(original_nonzero[columns], modified_nonzero[columns])
        for columns in regions[:1] + regions[2:]
    ] == [False] + [True] * 4
