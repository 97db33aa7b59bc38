"""Straightforward OpenCV implementations of the histogram features. Each takes a 128×48 RGB crop.

They use equal-width bins on 8-bit colors, which is fastest. The per-part features take a precomputed `Body`.
"""

import cv2
import numpy as np

STRIPES = [np.s_[128 * stripe // 6 : 128 * (stripe + 1) // 6] for stripe in range(6)]


def _compute_histograms(channels, masks, bin_count, value_range=(0, 256)):
    return [
        cv2.calcHist([channel], [0], mask.view(np.uint8), [bin_count], value_range)
        for mask in masks
        for channel in channels
    ]


def _convert_to_equalized_hsv(image):
    hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL))
    return hue, saturation, cv2.equalizeHist(value)


def segment_foreground(image):
    cv2.setRNGSeed(0)
    return cv2.grabCut(image, None, (6, 2, 36, 124), None, None, 1, cv2.GC_INIT_WITH_RECT)[0]


def extract_lab(image, body):
    return _compute_histograms(cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2Lab)), body.parts.values(), 10)


def extract_equalized_lab(image, body):
    return extract_lab(
        cv2.cvtColor(cv2.merge(_convert_to_equalized_hsv(image)), cv2.COLOR_HSV2RGB_FULL), body
    )


def extract_bvt(image, body):
    hue, saturation, value = _convert_to_equalized_hsv(image)
    bins = np.where(saturation < 20, 1 + value // 32, 9 + hue // 16 * 4 + saturation // 64) * (value > 50)
    return _compute_histograms([bins], body.parts.values(), 73, (0, 73))


def _compute_weighted_hsv(image, body, regions):
    hue, saturation, value = _convert_to_equalized_hsv(image)
    axes = np.where(np.arange(128)[:, None] < body.waist, body.torso_column, body.leg_column)
    weights = np.exp(-0.5 * ((np.arange(48) - axes) / 9.6) ** 2)
    channels = hue // 16, saturation // 16, value // 64
    weighted_regions = ((region, weights[region].ravel()) for region in regions)
    return [
        np.bincount(channel[region].ravel(), region_weights, 16)
        for region, region_weights in weighted_regions
        for channel in channels
    ]


def extract_whsv(image, body):
    return _compute_weighted_hsv(image, body, body.parts.values())


def extract_whsv_sdalf(image, body):
    return _compute_weighted_hsv(image, body, [np.s_[body.neck : body.waist], np.s_[body.waist :]])


def _generate_mr8_kernels():
    y, x = np.mgrid[-24:25, -24:25]
    for order in 1, 2:
        for sigma in 1, 2, 4:
            # Three standard deviations along the filter.
            support = np.s_[max(0, 24 - 9 * sigma) : 25 + 9 * sigma]
            for angle in np.radians(range(0, 180, 30)):
                transverse_offsets = (x * np.cos(angle) + y * np.sin(angle)) / sigma
                axial_offsets = (y * np.cos(angle) - x * np.sin(angle)) / (3 * sigma)
                kernel = np.exp(-(transverse_offsets**2 + axial_offsets**2) / 2) * (
                    transverse_offsets if order == 1 else transverse_offsets**2 - 1
                )
                yield kernel[support, support]
    squared_radii = (x**2 + y**2) / 100
    yield from (np.exp(-squared_radii / 2), (squared_radii - 2) * np.exp(-squared_radii / 2))


_MR8_KERNELS = [(kernel / np.abs(kernel).sum()).astype(np.float32) for kernel in _generate_mr8_kernels()]


def extract_mr8(image, body):
    gray = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
    responses = np.array([cv2.filter2D(gray, -1, kernel) for kernel in _MR8_KERNELS])
    max_responses = np.abs(responses[:36]).reshape(6, 6, 128, 48).max(axis=1)
    return _compute_histograms([*max_responses, *responses[36:]], body.parts.values(), 10)


_GABOR_KERNELS = [
    cv2.getGaborKernel((0, 0), sigma, angle, wavelength, aspect, 0, cv2.CV_32F)
    for aspect, wavelength, sigma in ((0.3, 4, 2), (0.3, 8, 2), (0.4, 4, 1), (0.4, 8, 1))
    for angle in np.radians([0, 45, 90, 135])
]
_RGB_TO_IQ = np.array([[0.596, -0.275, -0.321, 128], [0.212, -0.523, 0.311, 128]])


def extract_stripes(image):
    hsv, lab, ycrcb = (
        cv2.split(cv2.cvtColor(image, conversion_code))
        for conversion_code in (cv2.COLOR_RGB2HSV_FULL, cv2.COLOR_RGB2Lab, cv2.COLOR_RGB2YCrCb)
    )
    channels = [*cv2.split(image), *hsv[:2], *lab[1:], *ycrcb, *cv2.split(cv2.transform(image, _RGB_TO_IQ))]
    gray = ycrcb[0].astype(np.float32)
    for kernel in _GABOR_KERNELS:
        response = cv2.filter2D(gray, -1, kernel)
        mean, standard_deviation = (statistic.item() for statistic in cv2.meanStdDev(response))
        channels.append((response - mean) * (25.6 / max(standard_deviation, 0.01)) + 128)
    return [
        cv2.calcHist([channel[rows]], [0], None, [16], (0, 256)) for rows in STRIPES for channel in channels
    ]


def extract_mscr(image, body):
    """Detect regions with OpenCV's MSER, which implements MSCR for color images."""
    return cv2.MSER_create(min_area=15).detectRegions(image)


_GRID_KEYPOINTS = [cv2.KeyPoint(x, y, 10 / 6, 0) for y in range(5, 124, 4) for x in range(5, 44, 4)]


def extract_dense_sift(image, body):
    """Compute the SIFT part of SDC: 300 patches of 10 pixels in each Lab channel."""
    sift = cv2.SIFT_create()
    return [
        sift.compute(channel, _GRID_KEYPOINTS)[1]
        for channel in cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2Lab))
    ]
