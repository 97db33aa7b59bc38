"""Color and Gabor histograms on stripes."""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils import color_spaces, filter_bank
from reidfuse.extractors._utils.binning import quantize_uniformly
from reidfuse.extractors._utils.color_spaces import convert_to_hsv, convert_to_lab, split_planes
from reidfuse.extractors._utils.filter_bank import FilterBank, build_gabor_kernel, normalize_kernel
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.histogram.base import StripeExtractor
from reidfuse.extractors.histogram.elf import GABOR_PARAMETERS

N_BINS = 16
MAX_GABOR_RESPONSE = 5
# Scaled by 10,000. Gray lies on a bin edge of every chroma channel, and integers avoid rounding errors there.
RGB_TO_YCBCR = [[2990, 5870, 1140], [-1687, -3313, 5000], [5000, -4187, -813]]
RGB_TO_IQ = [[5959, -2746, -3213], [2115, -5227, 3112]]
RGB_TO_YCBCR_IQ = np.array(RGB_TO_YCBCR + RGB_TO_IQ, np.float32)
COLOR_RANGES = (
    *[(0, 1)] * 5,  # R, G, B, H, S
    *[(-128, 127)] * 2,  # a, b
    (0, 1),  # Y
    *[(-0.5, 0.5)] * 2,  # Cb, Cr
    (-0.6, 0.6),  # I
    (-0.52, 0.52),  # Q
)


class StripeFeature(StripeExtractor):
    """Histograms of the 28 color and Gabor channels of [1]_ on horizontal stripes.

    The channels are R, G, B, H, S, a, b, Y, Cb, Cr, I, Q, and four Gabor filters at 0, 45, 90 and
    135 degrees, each standardized over the image. Each stripe has 448 values, ordered by channel
    and bin, with 16 equal-width bins. Each histogram sums to 1.

    Parameters
    ----------
    n_stripes : int, default=6
        Stripe k starts at row floor(128 k / n_stripes).
    masked : bool, default=False
        Weight each pixel by its foreground probability.

    References
    ----------
    .. [1] Y.-C. Chen, W.-S. Zheng and J. Lai, "Mirror Representation for Modeling View-Specific
       Transform in Person Re-Identification", IJCAI 2015.
    """

    native_distance = "l1"

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        return self._compute_histograms(crop, crop.derive(_compute_bins), N_BINS)


def _compute_bins(crop: Crop) -> NDArray[np.uint8]:
    channels_and_ranges = zip(_compute_color_channels(crop), COLOR_RANGES, strict=True)
    color_bins = [
        quantize_uniformly(channel, N_BINS, *value_range) for channel, value_range in channels_and_ranges
    ]
    texture_bins = quantize_uniformly(
        _compute_gabor_channels(crop), N_BINS, -MAX_GABOR_RESPONSE, MAX_GABOR_RESPONSE
    )
    return np.concatenate([color_bins, texture_bins])


def _compute_color_channels(crop: Crop) -> list[NDArray[np.float32]]:
    rgb = split_planes(crop.rgb)
    ycbcr_iq = np.tensordot(RGB_TO_YCBCR_IQ, rgb, axes=1) / (10_000 * 255)
    return [*(rgb / 255), *crop.derive(convert_to_hsv)[:2], *crop.derive(convert_to_lab)[1:], *ycbcr_iq]


def _compute_gabor_channels(crop: Crop) -> NDArray[np.float32]:
    image = crop.derive(color_spaces.convert_to_gray).astype(np.float32)
    responses = _build_filter_bank().compute_responses(image - image.mean())
    _, even_responses, _, odd_responses = responses.reshape(-1, 4, HEIGHT, WIDTH).swapaxes(0, 1)
    even_responses[:], odd_responses[:] = (
        even_responses + odd_responses,
        even_responses - odd_responses,
    )  # 45 and 135 degrees are mirror images.
    for response in responses:
        mean, std = (moment.item() for moment in cv2.meanStdDev(response))
        response -= mean
        response /= max(std, 1e-2)  # The lower bound avoids amplifying rounding errors.
    return responses


@cache
def _build_filter_bank() -> FilterBank:
    kernels = []
    for parameters in GABOR_PARAMETERS:
        oriented_kernels = (build_gabor_kernel(*parameters, degrees, n_sigmas=2.5) for degrees in (0, 45, 90))
        vertical_kernel, oblique_kernel, horizontal_kernel = map(normalize_kernel, oriented_kernels)
        even_kernel, odd_kernel = filter_bank.split_by_parity(oblique_kernel)
        kernels += [vertical_kernel, even_kernel, horizontal_kernel, odd_kernel]
    return FilterBank(kernels)
