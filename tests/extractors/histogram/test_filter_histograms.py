"""MR8, ELF, SELF and the stripe feature, compared with references that apply each kernel separately."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2hsv, rgb2lab, rgb2yiq, rgb2ypbpr

from reidfuse.extractors import ELF, MR8, Crop, StripeELF, StripeFeature
from reidfuse.extractors._utils.filter_bank import FilterBank, split_by_parity
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.histogram.elf import compute_elf_channels
from reidfuse.extractors.histogram.mr8 import compute_mr8_channels
from reidfuse.extractors.tables import get_bin_edges

KERNEL_Y, KERNEL_X = np.mgrid[-24:25, -24:25]
KERNEL_RADII = np.hypot(KERNEL_X, KERNEL_Y)
GABOR_PARAMETERS = [(0.3, 4, 2), (0.3, 8, 2), (0.4, 4, 1), (0.4, 8, 1)]
STRIPE_ROWS = [np.s_[0:21], np.s_[21:42], np.s_[42:64], np.s_[64:85], np.s_[85:106], np.s_[106:128]]


@pytest.fixture(scope="module")
def crop():
    rng = np.random.default_rng(0)
    smooth_image = cv2.resize(rng.uniform(30, 225, (16, 6, 3)), (48, 128))
    return Crop((smooth_image + rng.uniform(-30, 30, smooth_image.shape)).astype(np.uint8))


def correlate_image(image, kernel):
    return cv2.filter2D(image.astype(float), -1, kernel, borderType=cv2.BORDER_REFLECT)


def normalize_kernel(kernel):
    return (kernel - kernel.mean()) / np.abs(kernel - kernel.mean()).sum()


def standardize_image(image):
    return (image - image.mean()) / image.std()


def build_opencv_gabor(aspect_ratio, wavelength, sigma, degrees, n_sigmas):
    kernel_side = 2 * int(np.ceil(n_sigmas * sigma / aspect_ratio)) + 1
    return cv2.getGaborKernel(
        (kernel_side, kernel_side), sigma, np.radians(degrees), wavelength, aspect_ratio, 0
    )


def compute_expected_histograms(channels, edges, regions):
    return np.ravel(
        [
            np.bincount(
                np.searchsorted(channel_edges, channel[region].ravel()), minlength=len(channel_edges) + 1
            )
            / channel[region].size
            for region in regions
            for channel, channel_edges in zip(channels, edges, strict=True)
        ]
    )


def test_filter_bank_matches_scipy_for_every_parity():
    rng = np.random.default_rng(0)
    image, kernel = rng.random((128, 48), np.float32), rng.normal(size=(9, 5))
    kernels = [
        subcomponent.T
        for component in split_by_parity(kernel)
        for subcomponent in split_by_parity(component.T)
    ]

    responses = FilterBank(kernels).compute_responses(image)

    np.testing.assert_allclose(
        responses.sum(axis=0), ndimage.correlate(image, kernel, mode="reflect"), atol=1e-4
    )


def test_filter_bank_rejects_oblique_kernel():
    with pytest.raises(ValueError, match="split_by_parity"):
        FilterBank([np.eye(3)])


def test_mr8_is_maximum_over_six_orientations(crop):
    image = standardize_image(cv2.cvtColor(crop.rgb, cv2.COLOR_RGB2GRAY))
    responses = []
    for compute_profile in (lambda offset: offset, lambda offset: offset**2 - 1):
        for sigma in 1, 2, 4:
            rotated_grids = [
                (KERNEL_X + 1j * KERNEL_Y) * np.exp(1j * np.pi * orientation / 6) / sigma
                for orientation in range(6)
            ]
            kernels = [
                compute_profile(grid.real) * np.exp(-(grid.real**2) / 2 - grid.imag**2 / 18)
                for grid in rotated_grids
            ]
            responses.append(
                np.max([abs(correlate_image(image, normalize_kernel(kernel))) for kernel in kernels], axis=0)
            )
    gaussian = np.exp(-(KERNEL_RADII**2) / 200)
    responses += [
        correlate_image(image, kernel)
        for kernel in (gaussian / gaussian.sum(), normalize_kernel((KERNEL_RADII**2 - 200) * gaussian))
    ]
    norms = np.linalg.norm(responses, axis=0)
    expected = responses * np.log(1 + norms / 0.03) / norms

    np.testing.assert_allclose(compute_mr8_channels(crop), expected, atol=1e-3)
    part_masks = find_body(crop).parts.values()
    np.testing.assert_allclose(
        MR8().transform([crop])[0],
        compute_expected_histograms(expected, get_bin_edges("mr8"), part_masks),
        atol=0.01,
    )


def test_elf_channels_match_definition(crop):
    luma, blue_chroma, red_chroma = rgb2ypbpr(crop.rgb).transpose(2, 0, 1)
    sigmas, taus = [2, 4, 4, 6, 6, 6, 8, 8, 8, 10, 10, 10, 10], [1, 1, 2, 1, 2, 3, 1, 2, 3, 1, 2, 3, 4]
    kernels = [
        normalize_kernel(
            np.cos(np.pi * tau * KERNEL_RADII / sigma) * np.exp(-0.5 * (KERNEL_RADII / sigma) ** 2)
        )
        for sigma, tau in zip(sigmas, taus, strict=True)
    ]
    kernels += [
        build_opencv_gabor(aspect_ratio, wavelength, variance**0.5, angle, 3)
        for aspect_ratio, wavelength, variance in GABOR_PARAMETERS
        for angle in (0, 90)
    ]

    channels = compute_elf_channels(crop)

    color_channels = np.dstack(
        [crop.rgb / 255, rgb2hsv(crop.rgb)[..., :2], luma, blue_chroma + 0.5, red_chroma + 0.5]
    )
    np.testing.assert_allclose(channels[:8], color_channels.transpose(2, 0, 1), atol=1e-3)
    np.testing.assert_allclose(
        channels[8:], [correlate_image(luma, kernel) for kernel in kernels], rtol=1e-4, atol=2e-5
    )


def test_elf_uses_parts_and_stripe_elf_uses_stripes(crop):
    channels, edges = compute_elf_channels(crop), get_bin_edges("elf")

    np.testing.assert_allclose(
        ELF().transform([crop])[0],
        compute_expected_histograms(channels, edges, find_body(crop).parts.values()),
    )
    np.testing.assert_allclose(
        StripeELF().transform([crop])[0], compute_expected_histograms(channels, edges, STRIPE_ROWS)
    )


def test_stripe_feature_matches_definition(crop):
    rgb = crop.rgb
    color_channels = np.dstack(
        [rgb / 255, rgb2hsv(rgb)[..., :2], rgb2lab(rgb)[..., 1:], rgb2ypbpr(rgb), rgb2yiq(rgb)[..., 1:]]
    )
    kernels = [
        build_opencv_gabor(*gabor_parameters, angle, 2.5)
        for gabor_parameters in GABOR_PARAMETERS
        for angle in (0, 45, 90, 135)
    ]
    texture_channels = [
        standardize_image(correlate_image(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), kernel - kernel.mean()))
        for kernel in kernels
    ]
    color_ranges = (
        [(0, 1)] * 5 + [(-128, 127)] * 2 + [(0, 1), (-0.5, 0.5), (-0.5, 0.5), (-0.6, 0.6), (-0.52, 0.52)]
    )
    edges = [np.linspace(*value_range, 17)[1:-1] for value_range in color_ranges + [(-5, 5)] * 16]

    expected = compute_expected_histograms(
        [*color_channels.transpose(2, 0, 1), *texture_channels], edges, STRIPE_ROWS
    )
    np.testing.assert_allclose(StripeFeature().transform([crop])[0], expected, atol=0.015)


def test_grays_map_to_one_bin_of_each_chroma_channel():
    gray_ramp = np.arange(128 * 48).reshape(128, 48, 1).repeat(3, axis=2).astype(np.uint8)

    descriptor = StripeFeature(n_stripes=1).transform([gray_ramp]).reshape(28, 16)

    assert (descriptor[[5, 6, 8, 9, 10, 11], 8] == 1).all()


def test_masked_stripe_excludes_background():
    image = np.full((128, 48, 3), (0, 200, 0), np.uint8)
    image[:, 12:36] = 255, 0, 0

    unmasked_histograms, masked_histograms = (
        StripeFeature(n_stripes=4, masked=is_masked).transform([image]).reshape(4, 28, 16)
        for is_masked in (False, True)
    )

    assert unmasked_histograms[1, 0, 15] == 0.5
    assert masked_histograms[1, 0, 15] > 0.9


@pytest.mark.parametrize(
    "parameters", [{"n_stripes": 0}, {"n_stripes": 129}, {"n_stripes": 2.5}, {"masked": "no"}]
)
def test_invalid_parameter_is_rejected(crop, parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        StripeELF(**parameters).transform([crop])
