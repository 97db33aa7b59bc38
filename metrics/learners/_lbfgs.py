"""Minimization of a loss over a projection matrix."""

from collections.abc import Callable

import numpy as np

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""A function that maps a projection matrix to its loss and gradient."""


def minimize_objective(objective: Objective, dimension: int, max_steps: int, tolerance: float) -> np.ndarray:
    """Run L-BFGS from the identity, until a step's loss reduction is below `tolerance` × the initial loss."""
    from scipy.optimize import minimize

    identity = np.eye(dimension)
    # SciPy's `ftol` is absolute for losses below 1; dividing by the initial loss makes it relative.
    initial_loss = objective(identity)[0] or 1.0

    def evaluate_objective(flat_matrix: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = objective(flat_matrix.reshape(dimension, dimension))
        return loss / initial_loss, gradient.ravel().astype(np.float64) / initial_loss

    options = {"maxiter": max_steps, "ftol": tolerance, "gtol": 0, "maxcor": 5}
    solution = minimize(evaluate_objective, identity.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(solution.x.reshape(dimension, dimension))
