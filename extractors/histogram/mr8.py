"""Maximum filter responses (MR8) of body parts."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils import filter_bank
from reidfuse.extractors._utils.binning import quantize_by_edges
from reidfuse.extractors._utils.color_spaces import convert_to_gray
from reidfuse.extractors._utils.filter_bank import FilterBank, normalize_kernel, split_by_parity
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.histogram.base import PartExtractor
from reidfuse.extractors.tables import get_bin_edges

N_BINS = 10
KERNEL_RADIUS = 24
DERIVATIVE_SIGMAS = (1, 2, 4)
ELONGATION = 3
ISOTROPIC_SIGMA = 10
WEBER_CONSTANT = 0.03


class MR8(PartExtractor):
    """Histograms of the eight maximum responses of [1]_ on six body parts.

    The responses are those of edge and bar filters at three scales, each the maximum over six
    orientations, a Gaussian and a Laplacian of Gaussian. The 480 values are ordered by part,
    response and bin, with ten quantile bins. Each histogram sums to 1.

    References
    ----------
    .. [1] M. Varma and A. Zisserman, "A Statistical Approach to Texture Classification from Single
       Images", IJCV 62, 2005.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        bins = quantize_by_edges(compute_mr8_channels(crop), get_bin_edges("mr8"))
        return self._compute_histograms(crop, bins, N_BINS)


def compute_mr8_channels(crop: Crop) -> NDArray[np.float32]:
    """Return the contrast-normalized responses, of shape (8, 128, 48)."""
    image = crop.derive(convert_to_gray).astype(np.float32)
    image = (image - image.mean()) / max(float(image.std()), 1e-6)
    responses = _build_filter_bank().compute_responses(image)

    oriented_responses = np.abs(responses[:-2], out=responses[:-2]).reshape(-1, 6, HEIGHT, WIDTH)
    vertical_responses, horizontal_responses, even_30, odd_30, even_60, odd_60 = oriented_responses.swapaxes(
        0, 1
    )
    # A filter and its mirror image have the responses even ± odd, so the larger magnitude is |even| + |odd|.
    max_oblique = np.maximum(even_30 + odd_30, even_60 + odd_60)
    max_responses = np.maximum(np.maximum(vertical_responses, horizontal_responses), max_oblique)

    channels = np.concatenate([max_responses, responses[-2:]])
    norms = np.maximum(np.sqrt(np.einsum("cyx,cyx->yx", channels, channels)), 1e-12)
    return channels * (np.log1p(norms / WEBER_CONSTANT) / norms)


@cache
def _build_filter_bank() -> FilterBank:
    kernels = []
    for derivative_order in 1, 2:
        for sigma in DERIVATIVE_SIGMAS:
            kernels += [_build_derivative_kernel(derivative_order, sigma, degrees) for degrees in (0, 90)]
            for degrees in 30, 60:
                kernels += split_by_parity(_build_derivative_kernel(derivative_order, sigma, degrees))
    squared_radius = (np.hypot(*filter_bank.build_rotated_grid(KERNEL_RADIUS)) / ISOTROPIC_SIGMA) ** 2
    gaussian = np.exp(-squared_radius / 2)
    laplacian = normalize_kernel((squared_radius - 2) * gaussian)
    return FilterBank([*kernels, gaussian / gaussian.sum(), laplacian])


def _build_derivative_kernel(derivative_order: int, sigma: float, degrees: float) -> np.ndarray:
    """Return an edge filter (order 1) or a bar filter (order 2)."""
    x, y = np.divide(filter_bank.build_rotated_grid(KERNEL_RADIUS, degrees), sigma)
    gaussian = np.exp(-(x**2 + (y / ELONGATION) ** 2) / 2)
    return normalize_kernel(gaussian * (x if derivative_order == 1 else x**2 - 1))
