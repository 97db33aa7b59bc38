"""Correlation of a crop with many large kernels, as matrix products in the cosine basis."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import skimage
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reidfuse.extractors.crop import HEIGHT, WIDTH


class FilterBank:
    """Correlates 128×48 images with horizontally even (symmetric) or odd (antisymmetric) kernels.

    A row with reflected borders is a sum of cosines. A row of such a kernel only scales each cosine, and
    converts it to a sine if the kernel is odd. So all kernels use one cosine transform, followed by a
    vertical correlation for each frequency. The result equals
    ``scipy.ndimage.correlate(image, kernel, mode="reflect")``.

    Parameters
    ----------
    kernels : sequence of ndarray
        Each with an odd height and width. `split_by_parity` decomposes any kernel into such kernels.
    """

    def __init__(self, kernels: Sequence[np.ndarray]) -> None:
        radius = max(len(kernel) for kernel in kernels) // 2
        self._padded_rows = np.pad(np.arange(HEIGHT), radius, "symmetric")
        self._forward_transform = np.linalg.inv(_build_basis(is_odd=False).T).astype(np.float32)
        self._inverse_transforms = np.array([_build_basis(_is_odd(kernel)) for kernel in kernels], np.float32)
        self._gains = np.stack(
            [_compute_gains(kernel, radius) for kernel in kernels], axis=1, dtype=np.float32
        )

    def compute_responses(self, image: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return the responses to a (128, 48) image, of shape (n_kernels, 128, 48)."""
        spectra = self._forward_transform @ image[self._padded_rows].T  # (frequency, row)
        # The shape is (frequency, kernel, row).
        filtered_spectra = self._gains @ sliding_window_view(spectra, HEIGHT, axis=1).copy()
        return np.asarray(filtered_spectra.transpose(1, 2, 0) @ self._inverse_transforms)


def split_by_parity(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the horizontally even and odd components of `kernel`. Their difference is its mirror image."""
    mirrored_kernel = kernel[:, ::-1]
    return (kernel + mirrored_kernel) / 2, (kernel - mirrored_kernel) / 2


def build_rotated_grid(radius: int, degrees: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return a square kernel's coordinates across and along a line at `degrees` from the vertical."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return x * cosine + y * sine, y * cosine - x * sine


def build_gabor_kernel(
    aspect_ratio: float, wavelength: float, sigma: float, degrees: float, n_sigmas: float
) -> np.ndarray:
    """Return a square, real Gabor kernel with peak 1, rotated by `degrees`.

    Its radius is `n_sigmas` standard deviations of the major axis, which is ``sigma / aspect_ratio``.
    """
    major_sigma, radius = sigma / aspect_ratio, ceil(n_sigmas * sigma / aspect_ratio)
    # scikit-image's support depends on the angle, so compute a larger kernel and crop it.
    kernel = skimage.filters.gabor_kernel(
        1 / wavelength, np.radians(degrees), sigma_x=sigma, sigma_y=major_sigma, n_stds=2 * radius / sigma
    )
    y, x = np.array(kernel.shape) // 2
    return kernel.real[y - radius : y + radius + 1, x - radius : x + radius + 1] / kernel.real[y, x]


def normalize_kernel(kernel: np.ndarray) -> np.ndarray:
    """Return the kernel with zero mean and unit L1 norm."""
    centered_kernel = kernel - kernel.mean()
    return centered_kernel / np.abs(centered_kernel).sum()


def _is_odd(kernel: np.ndarray) -> bool:
    """Return True if `kernel` is horizontally antisymmetric, and False if it is symmetric."""
    for is_odd, mirrored_kernel in (False, kernel[:, ::-1]), (True, -kernel[:, ::-1]):
        if np.allclose(kernel, mirrored_kernel, atol=1e-12):
            return is_odd
    raise ValueError(
        f"`kernel` of shape {kernel.shape} is neither horizontally even nor odd. Use `split_by_parity`."
    )


def _compute_phases(positions: np.ndarray) -> np.ndarray:
    return np.outer(np.arange(WIDTH), positions) * np.pi / WIDTH


def _build_basis(is_odd: bool) -> np.ndarray:
    """Return the cosine transform's basis, or the matching sines, as (frequency, column)."""
    phases = _compute_phases(np.arange(WIDTH) + 0.5)
    return -np.sin(phases) if is_odd else np.cos(phases)


def _compute_gains(kernel: np.ndarray, radius: int) -> np.ndarray:
    """Return the frequency response of each row of `kernel`, padded to `radius`, as (frequency, row)."""
    height, width = kernel.shape
    phases, margin = _compute_phases(np.arange(width) - width // 2), radius - height // 2
    gains = (np.sin(phases) if _is_odd(kernel) else np.cos(phases)) @ kernel.T
    gains[np.abs(gains) < 1e-12] = 0  # Subnormal numbers are slow.
    return np.pad(gains, ((0, 0), (margin, margin)))
