"""Speed baselines: straightforward vectorized NumPy implementations of the published methods.

Each descriptor takes one 128x48 uint8 RGB crop. `extract_gog`, `extract_lomo` (up to ties at bin edges) and
`compute_xqda_distances` reproduce the outputs of their authors' code.
"""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from skimage.color import rgb2hsv, rgb2lab
from skimage.feature import local_binary_pattern

GOG_SPACES = {
    "rgb": lambda image: image / 255,
    "lab": lambda image: (rgb2lab(image) + np.array([0, 50, 50])) / 100,
    "hsv": rgb2hsv,
    "nrng": lambda image: image[..., :2] / np.maximum(image.sum(2, keepdims=True), 1),
}


def _flatten_gaussians(mean, covariance):
    """Embed Gaussians as unit-determinant matrices and return the upper triangles of their logarithms."""
    dimension = mean.shape[-1]
    block = np.ones((*mean.shape[:-1], dimension + 1, dimension + 1), np.float32)
    block[..., :dimension, :dimension] = covariance + mean[..., :, None] * mean[..., None, :]
    block[..., :dimension, dimension] = block[..., dimension, :dimension] = mean
    eigenvalues, eigenvectors = np.linalg.eigh(block)
    log_eigenvalues = np.log(np.maximum(eigenvalues, 1e-12))
    log_eigenvalues -= log_eigenvalues.mean(-1, keepdims=True)
    log_matrix = (eigenvectors * log_eigenvalues[..., None, :]) @ eigenvectors.swapaxes(-1, -2)
    rows, columns = np.triu_indices(dimension + 1)
    return log_matrix[..., rows, columns] * np.where(rows == columns, 1, 2**0.5).astype(np.float32)


def _extract_patches(feature_maps):
    padded_maps = np.pad(feature_maps.astype(np.float32), ((2, 2), (2, 2), (0, 0)))
    return sliding_window_view(padded_maps, (5, 5), (0, 1))[::2, ::2].reshape(64, 24, -1, 25)


def _add_ridge(covariance, min_trace):
    trace = np.maximum(np.trace(covariance, axis1=-2, axis2=-1), min_trace)
    return covariance + 1e-3 * trace[..., None, None] * np.eye(covariance.shape[-1], dtype=np.float32)


def extract_gog(image, color_spaces=tuple(GOG_SPACES)):
    luma = np.pad(np.floor(image @ np.array([299, 587, 114]) * 219 / 255000 + 0.5) / 235, 1)
    gradient_x, gradient_y = luma[1:-1, 2:] - luma[1:-1, :-2], luma[:-2, 1:-1] - luma[2:, 1:-1]
    quadrant = (np.arctan2(gradient_x, gradient_y) + np.pi) / (np.pi / 2)
    offset = np.abs((quadrant[..., None] - np.arange(4) + 2) % 4 - 2)
    gradients = np.maximum(1 - offset, 0) * np.hypot(gradient_x, gradient_y)[..., None]
    row_positions = np.tile(np.arange(1, 129)[:, None] / 128, 48)
    is_inside = _extract_patches(np.ones((128, 48, 1)))
    pixel_counts = is_inside.sum(-1)
    patch_weights = np.tile(np.exp(-((np.arange(24) - 11) ** 2) / 72), 16).astype(np.float32)
    patch_weights /= patch_weights.sum()
    descriptors = []
    for color_space in color_spaces:
        pixels = _extract_patches(np.dstack([row_positions, gradients, GOG_SPACES[color_space](image)]))
        mean = pixels.sum(-1) / pixel_counts
        pixels = (pixels - mean[..., None]) * is_inside
        patches = _flatten_gaussians(
            mean, _add_ridge(pixels @ pixels.swapaxes(-1, -2) / (pixel_counts[..., None] - 1), 0.01)
        )
        stripes = np.stack([patches[top : top + 16].reshape(384, -1) for top in range(0, 56, 8)])
        mean = patch_weights @ stripes
        stripes -= mean[:, None]
        descriptors.append(
            _flatten_gaussians(
                mean, _add_ridge((stripes.swapaxes(1, 2) * patch_weights) @ stripes, 0)
            ).ravel()
        )
    return np.concatenate(descriptors)


def _compute_row_maxima(codes, bin_count):
    windows = sliding_window_view(codes, (10, 10))[::5, ::5]
    row_count, column_count = windows.shape[:2]
    offset_codes = windows + (np.arange(row_count * column_count) * bin_count).reshape(
        row_count, column_count, 1, 1
    )
    return (
        np.bincount(offset_codes.ravel(), minlength=row_count * column_count * bin_count)
        .reshape(row_count, column_count, bin_count)
        .max(1)
        .ravel()
    )


def _downsample_image(image):
    return (image[::2, ::2] + image[1::2, ::2] + image[::2, 1::2] + image[1::2, 1::2]) / 4


def extract_lomo(image):
    """Compute LOMO without Retinex."""
    color_maxima, texture_maxima = [], {3: [], 5: []}
    levels = np.minimum(rgb2hsv(image) * 8, 7).astype(int)
    gray = np.floor(image @ np.array([0.298936, 0.587043, 0.114021]) + 0.5) / 255
    for _ in range(3):
        color_maxima.append(_compute_row_maxima(levels @ [1, 8, 64], 512))
        for radius, row_maxima in texture_maxima.items():
            padded_gray = np.pad(gray, radius, "edge")
            neighbors = (
                padded_gray[radius:-radius, 2 * radius :],
                padded_gray[: -2 * radius, radius:-radius],
                padded_gray[radius:-radius, : -2 * radius],
                padded_gray[2 * radius :, radius:-radius],
            )
            codes = sum(
                3**digit_index * ((neighbor < 0.7 * gray) + 2 * (neighbor > 1.3 * gray))
                for digit_index, neighbor in enumerate(neighbors)
            )
            row_maxima.append(_compute_row_maxima(codes, 81))
        levels, gray = _downsample_image(levels).astype(int), _downsample_image(gray)
    histograms = [
        np.log1p(np.concatenate(row_maxima)) for row_maxima in (color_maxima, *texture_maxima.values())
    ]
    return np.concatenate([histogram / np.linalg.norm(histogram) for histogram in histograms]).astype(
        np.float32
    )


def _compute_stripe_histograms(codes, bin_count):
    return np.concatenate(
        [np.bincount(stripe.ravel(), minlength=bin_count) for stripe in np.array_split(codes, 6)]
    )


def extract_lbp(image):
    """Compute uniform LBP on six stripes, with scikit-image."""
    codes = local_binary_pattern(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), 8, 1, "nri_uniform")
    return _compute_stripe_histograms(codes.astype(int), 59)


def _make_schmid_kernel(sigma, tau):
    radii = np.hypot(*np.mgrid[-24:25, -24:25])
    kernel = np.cos(np.pi * tau * radii / sigma) * np.exp(-(radii**2) / (2 * sigma**2))
    kernel -= kernel.mean()
    return (kernel / np.abs(kernel).sum()).astype(np.float32)


_FILTER_BANK = [
    _make_schmid_kernel(sigma, tau)
    for sigma, taus in {2: 1, 4: 2, 6: 3, 8: 3, 10: 4}.items()
    for tau in range(1, taus + 1)
]
_FILTER_BANK += [
    cv2.getGaborKernel((0, 0), variance**0.5, angle, wavelength, gamma, 0, cv2.CV_32F)
    for gamma, wavelength, variance in ((0.3, 4, 2), (0.3, 8, 2), (0.4, 4, 1), (0.4, 8, 1))
    for angle in (0, np.pi / 2)
]
_BIN_EDGES = np.linspace(0, 255, 17)[1:-1]


def extract_stripe_elf(image):
    """Compute SELF's histograms (8 channels, 21 filters, 16 bins, six stripes) with placeholder edges."""
    ycrcb, hsv = cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb), cv2.cvtColor(image, cv2.COLOR_RGB2HSV_FULL)
    luma = ycrcb[..., 0].astype(np.float32)
    channels = [
        *cv2.split(image),
        *cv2.split(ycrcb),
        *cv2.split(hsv)[:2],
        *(cv2.filter2D(luma, -1, kernel) for kernel in _FILTER_BANK),
    ]
    return np.concatenate(
        [_compute_stripe_histograms(np.searchsorted(_BIN_EDGES, channel), 16) for channel in channels]
    )


def compute_xqda_distances(train_a, train_b, test_a, test_b, ridge=1e-3):
    """Compute XQDA by its authors' algorithm (QR, then a small SVD), for one image per person and view."""
    person_count = len(train_a)
    basis, coordinates = np.linalg.qr(np.vstack([train_a, train_b]).T)
    points_a, points_b = coordinates.T[:person_count], coordinates.T[person_count:]
    within_covariance = (points_a - points_b).T @ (points_a - points_b)
    cross_products = np.outer(points_a.sum(0), points_b.sum(0))
    between_covariance = (
        person_count * (points_a.T @ points_a + points_b.T @ points_b)
        - cross_products
        - cross_products.T
        - within_covariance
    ) / (person_count * (person_count - 1))
    within_covariance = within_covariance / person_count + ridge * np.eye(len(within_covariance))
    singular_vectors, singular_values, _ = np.linalg.svd(
        np.linalg.solve(within_covariance, between_covariance)
    )
    projection = singular_vectors[:, singular_values > 1]
    metric = np.linalg.inv(projection.T @ within_covariance @ projection) - np.linalg.inv(
        projection.T @ between_covariance @ projection
    )
    probes, gallery = test_a @ basis @ projection, test_b @ basis @ projection
    return (
        ((probes @ metric) * probes).sum(1)[:, None]
        + ((gallery @ metric) * gallery).sum(1)
        - 2 * probes @ metric @ gallery.T
    )
