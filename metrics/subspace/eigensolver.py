"""Leading eigenpairs of symmetric matrices."""

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal, get_blas_funcs


def should_use_lanczos(eigenpair_count: int, dimension: int) -> bool:
    """Return whether Lanczos iteration is faster than a full solver for `eigenpair_count` eigenpairs."""
    return dimension > max(200, 6 * eigenpair_count)


def compute_principal_axes(centered_points: np.ndarray, axis_count: int) -> np.ndarray:
    """Return up to `axis_count` principal axes as columns, excluding those with zero variance."""
    scatter = np.asarray(centered_points.T @ centered_points, np.float64)
    return compute_leading_eigenpairs(scatter, axis_count)[1]


def compute_leading_eigenpairs(
    scatter: np.ndarray, eigenpair_count: int, tolerance: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `eigenpair_count` eigenvalues (descending) and eigenvectors as columns, in float64.

    The computation uses the dtype of `scatter`. Except for the first, eigenvalues at or below `tolerance` or
    the rounding error are dropped. The entry of largest magnitude in each eigenvector is positive.
    """
    if should_use_lanczos(eigenpair_count, len(scatter)) and scatter.trace() > tolerance:
        eigenvalues, eigenvectors = _run_lanczos(scatter, eigenpair_count)
    else:
        eigenvalues, eigenvectors = eigh(scatter, driver="evd", check_finite=False)
    min_eigenvalue = max(
        tolerance, 1e-10 * eigenvalues[-1], 10 * np.finfo(scatter.dtype).eps * eigenvalues[-1]
    )
    rank = max(1, min(eigenpair_count, int(np.count_nonzero(eigenvalues > min_eigenvalue))))
    eigenvalues, eigenvectors = (
        eigenvalues[::-1][:rank].astype(np.float64),
        eigenvectors[:, ::-1][:, :rank].astype(np.float64),
    )
    signs = np.sign(eigenvectors[np.abs(eigenvectors).argmax(0), np.arange(rank)])
    return np.maximum(eigenvalues, min_eigenvalue), eigenvectors * signs


def _run_lanczos(scatter: np.ndarray, eigenpair_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the `eigenpair_count` leading eigenpairs in ascending order, converged to machine precision.

    SciPy's `eigsh` is equivalent, but on repeated eigenvalues it fails or is not deterministic.
    """
    dimension, trace, epsilon = len(scatter), float(scatter.trace()), np.finfo(scatter.dtype).eps
    matrix, symv = np.asfortranarray(scatter.T), get_blas_funcs("symv", [scatter])
    basis, (diagonal, off_diagonal) = (
        np.empty((dimension, dimension), scatter.dtype),
        np.empty((2, dimension)),
    )
    rng = np.random.default_rng(0)
    vector = rng.standard_normal(dimension, scatter.dtype)
    for step in range(dimension):
        basis[step], krylov_basis = vector / np.sqrt(vector @ vector), basis[: step + 1]
        # Noise at the level of rounding error restarts the iteration once the Krylov subspace is invariant.
        vector = symv(
            1 / trace, matrix, basis[step], epsilon / dimension, rng.random(dimension, scatter.dtype)
        )
        diagonal[step] = vector @ basis[step]
        for _ in range(2):
            vector -= krylov_basis @ vector @ krylov_basis
        off_diagonal[step] = np.sqrt(vector @ vector)
        if step == dimension - 1 or (
            step >= 2.5 * eigenpair_count and step % (4 + eigenpair_count // 4) == 0
        ):
            ritz_values, ritz_vectors = eigh_tridiagonal(diagonal[: step + 1], off_diagonal[:step])
            if (
                off_diagonal[step] * np.abs(ritz_vectors[-1, -eigenpair_count:]).max()
                <= epsilon * ritz_values[-1]
            ):
                break
    eigenvectors = krylov_basis.T @ ritz_vectors[:, -eigenpair_count:].astype(scatter.dtype)
    return trace * ritz_values[-eigenpair_count:], eigenvectors
