"""Gaussians as vectors, by a matrix logarithm that needs no eigenvectors.

A Gaussian with mean m and covariance S is the matrix G = [[S + mm', m], [m', 1]], scaled to unit
determinant. Its vector is the upper triangle of log G, by rows, with off-diagonal entries times √2.

The logarithm takes three steps, none of which iterates or branches, so they run on many matrices at once:

1. Householder reflections make G tridiagonal: G = Q T Q'.
2. log T is a weighted sum of a few inverses of T + sI, each of which costs only O(n²).
3. The same reflections transform it back: log G = Q (log T) Q'.

G is never formed, because float32 would lose a small S in the sum with mm'. With u = (m, 1), G is S padded
with zeros plus uu'. The first reflection maps u onto the last axis, where uu' is a single entry.

A packed Gaussian is the upper triangle of [[S, m], [m', unused]] by rows, and has its vector's length.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors.dense import _simd
from reidfuse.extractors.dense._simd import LANES, LaneArray, allocate_lanes, maximum, splat, view_as_lanes

RIDGE = 1e-3  # times the trace of S, added to its diagonal
MIN_TRACE = 0.01  # so that the ridge of a uniform patch is positive


def _fit_logarithm() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return shifts and weights with log x ≈ constant + Σ weight / (x + shift) for x in 1e-8..1."""
    x = np.geomspace(1e-8, 1, 200)
    shifts = np.geomspace(2e-9, 5, 14)  # the error stays near 1e-4
    design_matrix = np.column_stack([shifts / (x[:, None] + shifts), np.ones_like(x)])
    weights = np.linalg.lstsq(design_matrix, np.log(x))[0][:-1] * shifts
    return shifts.astype(np.float32), weights.astype(np.float32)


_SHIFTS, _WEIGHTS = _fit_logarithm()


def embed_gaussians(gaussians: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the vectors of packed Gaussians, which lie along the last axis."""
    rows = gaussians.reshape(-1, gaussians.shape[-1])
    vectors = np.empty_like(rows)
    block = _simd.allocate_aligned(1, rows.shape[1])
    for chunk_start in range(0, len(rows), LANES):
        chunk = rows[chunk_start : chunk_start + LANES]
        active_lanes = block[0, :, : len(chunk)].T
        block.fill(0)
        active_lanes[:] = chunk
        embed_in_place(block)
        vectors[chunk_start : chunk_start + LANES] = active_lanes
    return vectors.reshape(gaussians.shape)


@njit(cache=True, nogil=True)
def embed_in_place(blocks: NDArray[np.float32]) -> None:
    """Replace packed Gaussians, in an array of shape (n_blocks, n_values, LANES), by their vectors."""
    packed_gaussians = view_as_lanes(blocks)
    n = int(math.sqrt(2 * packed_gaussians.shape[1]))
    # Symmetric matrices are stored in their lower triangles. The extra row holds u.
    matrix, logarithm = allocate_lanes((n + 1, n)), allocate_lanes((n, n))
    off_diagonal, workspace = allocate_lanes((n,)), allocate_lanes((n,))
    ratios, inverses = allocate_lanes((n, len(_SHIFTS))), allocate_lanes((n, len(_SHIFTS)))
    for block_index in range(len(packed_gaussians)):
        _unpack_gaussian(packed_gaussians, block_index, matrix)
        for k in range(n, 0, -1):
            off_diagonal[k - 1] = _make_reflector(matrix, k)
            _apply_reflector(matrix, k, matrix, k, workspace)
        matrix[n - 1, n - 1] += off_diagonal[n - 1] * off_diagonal[n - 1]  # uu'
        _compute_tridiagonal_logarithm(matrix, off_diagonal, logarithm, ratios, inverses)
        for k in range(1, n + 1):
            _apply_reflector(logarithm, n, matrix, k, workspace)
        _pack_logarithm(logarithm, packed_gaussians, block_index)


@njit(inline="always")
def _unpack_gaussian(packed_gaussians: LaneArray, block_index: int, matrix: LaneArray) -> None:
    """Write the regularized S, padded with zeros, and below it u."""
    dimension = matrix.shape[1] - 1
    trace = splat(0)
    index = 0
    for j in range(dimension):
        trace += packed_gaussians[block_index, index]
        for i in range(j, dimension):
            matrix[i, j] = packed_gaussians[block_index, index]
            index += 1
        matrix[dimension, j] = splat(0)
        matrix[dimension + 1, j] = packed_gaussians[block_index, index]
        index += 1
    matrix[dimension, dimension] = splat(0)
    matrix[dimension + 1, dimension] = splat(1)
    ridge = RIDGE * maximum(trace, MIN_TRACE)
    for j in range(dimension):
        matrix[j, j] += ridge


@njit(inline="always")
def _make_reflector(matrix: LaneArray, k: int) -> LaneArray:
    """Replace x = matrix[k, :k] by the v for which I - vv' maps x onto its last axis; return that entry."""
    last_entry = matrix[k, k - 1] + math.copysign(1e-12, matrix[k, k - 1])  # Nonzero even for a zero row.
    squared_norm = last_entry * last_entry
    for j in range(k - 1):
        squared_norm += matrix[k, j] * matrix[k, j]
    norm = math.copysign(math.sqrt(squared_norm), last_entry)
    matrix[k, k - 1] = last_entry + norm
    scale = 1 / math.sqrt(squared_norm + last_entry * norm)
    for j in range(k):
        matrix[k, j] *= scale
    return -norm


@njit(inline="always")
def _apply_reflector(matrix: LaneArray, n: int, reflectors: LaneArray, k: int, workspace: LaneArray) -> None:
    """Multiply matrix[:n, :n] on both sides by I - vv', where v is reflectors[k, :k] and then zeros."""
    for i in range(k):
        v = reflectors[k, i]
        product = matrix[i, i] * v
        for j in range(i):
            entry = matrix[i, j]
            product += entry * reflectors[k, j]
            workspace[j] += entry * v
        workspace[i] = product
    inner_product = splat(0)
    for i in range(k):
        inner_product += workspace[i] * reflectors[k, i]
    for i in range(k):
        v = reflectors[k, i]
        workspace[i] = w = workspace[i] - 0.5 * inner_product * v
        for j in range(i + 1):
            matrix[i, j] = matrix[i, j] - v * workspace[j] - w * reflectors[k, j]
    for i in range(k, n):
        product = splat(0)
        for j in range(k):
            product += matrix[i, j] * reflectors[k, j]
        for j in range(k):
            matrix[i, j] -= product * reflectors[k, j]


@njit(inline="always")
def _compute_tridiagonal_logarithm(
    matrix: LaneArray, off_diagonal: LaneArray, logarithm: LaneArray, ratios: LaneArray, inverses: LaneArray
) -> None:
    """Write log T, up to a multiple of I. T has the diagonal of `matrix`."""
    n = len(logarithm)
    trace = splat(0)  # bounds the eigenvalues, so it sets the scale of the shifts
    for i in range(n):
        trace += matrix[i, i]

    # Factor each T + sI as L D L'. `inverses` gets 1 / D, and `ratios` the subdiagonal of -L.
    for i in range(n):
        for shift_index in range(len(_SHIFTS)):
            pivot = matrix[i, i] + _SHIFTS[shift_index] * trace
            if i > 0:
                pivot += ratios[i - 1, shift_index] * off_diagonal[i - 1]
            inverses[i, shift_index] = 1 / pivot
            ratios[i, shift_index] = -off_diagonal[i] * inverses[i, shift_index]

    # The diagonal of an inverse follows from a recurrence that starts at the last row.
    for shift_index in range(len(_SHIFTS)):
        diagonal_entry = splat(0)
        for i in range(n - 1, -1, -1):
            diagonal_entry = (
                inverses[i, shift_index] + ratios[i, shift_index] * diagonal_entry * ratios[i, shift_index]
            )
            inverses[i, shift_index] = _WEIGHTS[shift_index] * trace * diagonal_entry

    # Every other entry is its right neighbor times a ratio.
    for i in range(n):
        for j in range(i, -1, -1):
            weighted_sum = splat(0)
            for shift_index in range(len(_SHIFTS)):
                entry = inverses[i, shift_index]
                if j < i:
                    inverses[i, shift_index] = entry = (
                        entry * ratios[j, shift_index] + 1e-20
                    )  # Avoids slow subnormals.
                weighted_sum += entry
            logarithm[i, j] = weighted_sum


@njit(inline="always")
def _pack_logarithm(logarithm: LaneArray, packed_gaussians: LaneArray, block_index: int) -> None:
    """Write the vector. Scaling G to unit determinant is equivalent to making log G traceless."""
    n = len(logarithm)
    trace = splat(0)
    for j in range(n):
        trace += logarithm[j, j]
    index = 0
    for j in range(n):
        packed_gaussians[block_index, index] = logarithm[j, j] - trace / n
        for i in range(j + 1, n):
            packed_gaussians[block_index, index + i - j] = math.sqrt(2) * logarithm[i, j]
        index += n - j
