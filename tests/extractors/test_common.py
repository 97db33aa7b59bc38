"""The contract of every hand-crafted extractor."""

import cv2
import numpy as np
import pytest
from PIL import Image
from sklearn import config_context
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import EXTRACTORS, MSCR, Crop, LabHistogram, base

PRETRAINED_NAMES = {"dinov2", "siglip2", "network"}


@pytest.fixture(
    params=[extractor_name for extractor_name in EXTRACTORS if extractor_name not in PRETRAINED_NAMES]
)
def extractor(request):
    return EXTRACTORS[request.param]()


def make_block_image(seed, height=128, width=48):
    """Return color blocks with added noise, so that the image has both regions and texture."""
    rng = np.random.default_rng(seed)
    blocks = cv2.resize(rng.uniform(20, 235, (8, 4, 3)), (width, height), interpolation=cv2.INTER_NEAREST)
    return (blocks + rng.uniform(-4, 4, blocks.shape)).astype(np.uint8)


def assert_descriptors_equal(descriptors, expected):
    for descriptor, expected_descriptor in zip(descriptors, expected, strict=True):
        np.testing.assert_array_equal(descriptor, expected_descriptor)


def assert_finite_float32(descriptors, expected_count):
    assert len(descriptors) == expected_count
    for descriptor in descriptors:
        assert descriptor.dtype == np.float32
        assert np.isfinite(descriptor).all()


def test_descriptor_is_independent_of_input_type(extractor, tmp_path):
    pixels = make_block_image(0)
    path = tmp_path / "person.png"
    Image.fromarray(pixels).save(path)
    read_only_pixels = pixels.copy()
    read_only_pixels.flags.writeable = False
    reversed_stride_pixels = pixels[..., ::-1].copy()[..., ::-1]
    inputs = [
        path,
        str(path),
        Image.fromarray(pixels),
        reversed_stride_pixels,
        np.asfortranarray(pixels),
        read_only_pixels,
        Crop(pixels),
    ]

    assert_descriptors_equal(extractor.transform(inputs), list(extractor.transform([pixels])) * len(inputs))


def test_descriptor_is_finite_for_any_size(extractor):
    image_sizes = [(16, 8), (39, 17), (128, 64), (60, 200), (700, 300)]

    descriptors = extractor.transform([make_block_image(1, *image_size) for image_size in image_sizes])

    assert_finite_float32(descriptors, len(image_sizes))


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_descriptor_is_finite_for_uniform_images(extractor):
    uniform_images = [np.full((128, 48, 3), color, np.uint8) for color in (0, 255, 128, (255, 0, 0))]
    single_pixel_image = uniform_images[0].copy()
    single_pixel_image[0, 0] = 255

    assert_finite_float32(extractor.transform([*uniform_images, single_pixel_image]), 5)


def test_descriptor_is_batch_independent(extractor, monkeypatch):
    monkeypatch.setattr(base, "BATCH_SIZE", 3)
    images = [make_block_image(seed) for seed in range(4)]
    expected = [extractor.transform([image])[0] for image in images]

    assert_descriptors_equal(extractor.transform(np.stack(images)), expected)
    assert_descriptors_equal(extractor.transform(reversed(images)), expected[::-1])
    assert not np.array_equal(expected[0], expected[1])


def test_extractors_do_not_mutate_shared_crop():
    extractors = [
        extractor_class()
        for extractor_name, extractor_class in EXTRACTORS.items()
        if extractor_name not in PRETRAINED_NAMES
    ]
    pixels = make_block_image(2)
    crop = Crop(pixels)
    expected = [extractor.transform([pixels])[0] for extractor in extractors]

    for _ in range(2):
        assert_descriptors_equal([extractor.transform([crop])[0] for extractor in extractors], expected)
    np.testing.assert_array_equal(pixels, make_block_image(2))


def test_clone_works_in_scikit_learn_pipeline(extractor):
    images = [make_block_image(3)]
    expected = extractor.transform(images)

    assert_descriptors_equal(make_pipeline(clone(extractor)).fit_transform(images), expected)
    assert_descriptors_equal(
        make_pipeline(clone(extractor)).fit([make_block_image(4)]).transform(images), expected
    )


def test_feature_names_are_unique_and_match_columns(extractor):
    feature_names = extractor.get_feature_names_out()

    assert len(feature_names) == extractor.transform([make_block_image(0)])[0].shape[-1]
    assert len(set(feature_names)) == len(feature_names)


def test_tags_declare_stateless_image_input(extractor):
    tags = get_tags(extractor)

    assert not tags.requires_fit
    assert not tags.input_tags.two_d_array


def test_set_output_returns_data_frame():
    images = [make_block_image(0), make_block_image(1)]

    data_frame = LabHistogram().set_output(transform="pandas").transform(images)

    assert list(data_frame.columns[[0, -1]]) == ["labhistogram0", "labhistogram179"]
    np.testing.assert_array_equal(data_frame.to_numpy(), LabHistogram().transform(images))


def test_ragged_descriptors_ignore_transform_output_config():
    with config_context(transform_output="pandas"):
        assert isinstance(MSCR().transform([make_block_image(0)]), list)


@pytest.mark.parametrize("invalid_value", ["invalid", None, -1.5])
@pytest.mark.parametrize(
    "extractor",
    [
        extractor_class()
        for extractor_name, extractor_class in EXTRACTORS.items()
        if extractor_class().get_params() and extractor_name != "network"
    ],
    ids=repr,
)
def test_fit_and_transform_validate_every_parameter(extractor, invalid_value):
    for parameter_name in extractor.get_params().keys() - {
        "model",
        "device",
    }:  # These require the deep extra.
        invalid_extractor = clone(extractor).set_params(**{parameter_name: invalid_value})
        for method in invalid_extractor.fit, invalid_extractor.transform:
            with pytest.raises(InputError, match=parameter_name):
                method([make_block_image(0)])
        for method in invalid_extractor.regions, invalid_extractor.get_descriptor_length:
            with pytest.raises(InputError, match=parameter_name):
                method()


def test_regions_are_distinct_columns(extractor):
    descriptor_length = extractor.get_descriptor_length()

    assert extractor.regions()
    for columns in extractor.regions().values():
        assert columns.dtype.kind == "i"
        assert len(np.unique(columns)) == len(columns) > 0
        assert 0 <= columns.min() <= columns.max() < descriptor_length


def test_empty_input_returns_empty_output(extractor):
    assert len(extractor.transform([])) == 0


def test_transform_rejects_single_image(extractor):
    with pytest.raises(ValueError, match=r"transform\(\[image\]\)"):
        extractor.transform(make_block_image(0))
