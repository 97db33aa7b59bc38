"""The base of PRDC and RDML: a logistic loss on triplets, minimized one column at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.random import Generator

from reidfuse.data.utils.validation import check_integer, check_minimum
from reidfuse.metrics.base import Metric
from reidfuse.metrics.descriptors import CameraLabels, Descriptors, IndexArray
from reidfuse.metrics.evaluation.masks import get_view_indices
from reidfuse.metrics.learners._sampling import sample_genuine_pairs, sample_impostor_rows
from reidfuse.metrics.learners._triplets import Triplets, compute_projected_distances
from reidfuse.metrics.subspace.span import EPSILON

MIN_LOSS_REDUCTION = 1e-6
INITIAL_STEP = 0.1
MAX_STEP_RESCALINGS = 40


@dataclass(frozen=True)
class ColumnLoss:
    """The loss of a new column p: mean log(1 + exp z) + regularization |p|².

    For each triplet, z is its margin from the earlier columns, plus (p·v₊)² - (p·v₋)², where v₊ and v₋ are
    the differences to the match and the impostor, deflated by the earlier columns.
    """

    triplets: Triplets
    margins: np.ndarray
    regularization: float
    previous_columns: tuple[np.ndarray, ...] = ()
    perturbation: float = 0.0

    def project_differences(self, column: np.ndarray) -> np.ndarray:
        """Return p·v for every deflated difference. Deflating p in reverse order is equivalent."""
        return self.triplets.project_differences(self._deflate_vector(column, self.previous_columns[::-1]))

    def sum_differences(self, weights: np.ndarray) -> np.ndarray:
        """Return a weighted sum of the deflated differences."""
        return self._deflate_vector(self.triplets.sum_differences(weights), self.previous_columns)

    def compute_margins(self, products: np.ndarray) -> np.ndarray:
        """Return z, where `products` is the result of `project_differences` for the column."""
        squared_products = products * products
        return np.asarray(self.margins + squared_products[:, :1] - squared_products[:, 1:])

    def compute_loss(self, column: np.ndarray, products: np.ndarray) -> float:
        """Return the loss of `column`, given its `products`."""
        margins = self.compute_margins(products)
        softplus = np.maximum(margins, 0) + np.log1p(np.exp(-np.minimum(np.abs(margins), 100)))
        return float(softplus.mean() + self.regularization * (column @ column))

    def compute_gradient(self, column: np.ndarray, products: np.ndarray) -> np.ndarray:
        """Return the gradient of the loss at `column`, given its `products`."""
        error_probabilities = 1 / (1 + np.exp(-np.clip(self.compute_margins(products), -100, 100)))
        coefficients = np.column_stack([error_probabilities.sum(axis=1), -error_probabilities])
        weights = coefficients * products * (2 / error_probabilities.size)
        return np.asarray(self.sum_differences(weights) + 2 * self.regularization * column)

    def initialize_column(self) -> np.ndarray:
        """Return mean v₊ - mean v₋, scaled so that the mean of (p·v₋)² is 1."""
        weights = np.full(self.triplets.partners.shape, -1 / self.margins.size)
        weights[:, 0] = 1 / len(weights)
        column = self.sum_differences(weights)
        return np.asarray(
            column / np.sqrt(np.square(self.project_differences(column)[:, 1:]).mean() + EPSILON)
        )

    def _deflate_vector(self, vector: np.ndarray, columns: tuple[np.ndarray, ...]) -> np.ndarray:
        for column in columns:
            squared_norm = np.square(column + self.perturbation).sum() + EPSILON
            vector = vector - column * (column @ vector / squared_norm)
        return vector


Optimizer = Callable[[ColumnLoss, int, float], np.ndarray]


def run_gradient_descent(loss: ColumnLoss, max_steps: int, tolerance: float) -> np.ndarray:
    """Minimize `loss` by backtracking.

    The step is halved until the loss decreases, and doubled for the next iteration if no halving was needed.
    """
    column, step_size = loss.initialize_column(), INITIAL_STEP
    products = loss.project_differences(column)
    current_loss = loss.compute_loss(column, products)
    for _ in range(max_steps):
        direction = -loss.compute_gradient(column, products)
        slopes = loss.project_differences(direction)
        for halving_count in range(MAX_STEP_RESCALINGS):
            new_loss = loss.compute_loss(column + step_size * direction, products + step_size * slopes)
            if new_loss < current_loss:
                column, products = column + step_size * direction, products + step_size * slopes
                step_size *= 1 if halving_count else 2
                break
            step_size /= 2
        if current_loss - new_loss < tolerance * current_loss:
            break
        current_loss = new_loss
    return column


def run_conjugate_gradient(loss: ColumnLoss, max_steps: int, tolerance: float) -> np.ndarray:
    """Minimize `loss` along Polak-Ribière-Polyak directions, with an exact line search."""
    column, step_size = loss.initialize_column(), INITIAL_STEP
    products = loss.project_differences(column)
    current_loss = loss.compute_loss(column, products)
    gradient = direction = np.zeros_like(column)
    for _ in range(max_steps):
        previous_gradient, gradient = gradient, loss.compute_gradient(column, products)
        beta = gradient @ (gradient - previous_gradient) / (previous_gradient @ previous_gradient + EPSILON)
        direction = direction * beta - gradient
        if direction @ gradient >= 0:
            direction = -gradient
        slopes = loss.project_differences(direction)
        step_size, new_loss = _run_line_search(loss, column, products, direction, slopes, step_size)
        if new_loss < current_loss:
            column, products = column + step_size * direction, products + step_size * slopes
        if current_loss - new_loss < tolerance * current_loss:
            break
        current_loss = new_loss
    return column


def _run_line_search(
    loss: ColumnLoss,
    column: np.ndarray,
    products: np.ndarray,
    direction: np.ndarray,
    slopes: np.ndarray,
    initial_step: float,
) -> tuple[float, float]:
    """Return the minimum-loss step and its loss. Evaluations reuse `products` and read no descriptors."""
    from scipy.optimize import minimize_scalar

    def evaluate_step(step_size: float) -> float:
        return loss.compute_loss(column + step_size * direction, products + step_size * slopes)

    min_loss, max_step = evaluate_step(0), initial_step
    for _ in range(MAX_STEP_RESCALINGS):
        if (step_loss := evaluate_step(max_step)) >= min_loss:
            break
        min_loss, max_step = step_loss, 2 * max_step
    options = {"xatol": 1e-4 * max_step}
    solution = minimize_scalar(evaluate_step, bounds=(0, max_step), method="bounded", options=options)
    return float(solution.x), float(solution.fun)


@dataclass(kw_only=True, eq=False, repr=False)
class RelativeDistanceLearner(Metric):
    """The distance Σ (p · |x - y|)² over learned columns p, trained to rank matches before impostors.

    Attributes
    ----------
    columns_ : ndarray of shape (n_columns, n_features)
    """

    seconds_per_pair: ClassVar[float] = 1e-6
    n_impostors: int = 10
    max_pairs: int = 1000
    max_columns: int = 100
    max_steps: int = 100
    tolerance: float = 1e-3
    seed: int = 0

    def _check_parameters(self) -> None:
        check_integer(1, n_impostors=self.n_impostors, max_pairs=self.max_pairs)
        check_integer(1, max_columns=self.max_columns, max_steps=self.max_steps)
        check_integer(0, seed=self.seed)
        check_minimum(0, tolerance=self.tolerance)

    def sample_impostors(
        self, points: np.ndarray, persons: IndexArray, views: IndexArray, anchors: IndexArray, rng: Generator
    ) -> tuple[np.ndarray, IndexArray]:
        """Return `points` with any cluster centers appended, and the rows of each anchor's impostors."""
        rows = sample_impostor_rows(persons[anchors], views[anchors], persons, views, self.n_impostors, rng)
        return points, rows

    def learn_columns(
        self,
        X: Descriptors,
        persons: IndexArray,
        optimizer: Optimizer,
        regularization: float = 0.0,
        perturbation: float = 0.0,
    ) -> None:
        """Fit `columns_`, adding columns until one does not reduce the loss."""
        # Scaling to a mean squared distance of 1 makes the parameters scale-invariant.
        scale = float(np.sqrt(2 * X.values.var(axis=0).sum(dtype=np.float64))) or 1.0
        points = np.ascontiguousarray(X.values / scale, np.float32)
        triplets = self._sample_triplets(points, persons, X.cameras)
        margins = np.zeros_like(triplets.partners[:, 1:], np.float64)
        columns: list[np.ndarray] = []
        while len(columns) < self.max_columns:
            loss = ColumnLoss(triplets, margins, regularization, tuple(columns), perturbation)
            column = optimizer(loss, self.max_steps, self.tolerance)
            products = loss.project_differences(column)
            loss_reduction = loss.compute_loss(0 * column, 0 * products) - loss.compute_loss(column, products)
            if columns and loss_reduction <= MIN_LOSS_REDUCTION:
                break
            columns.append(column)
            margins = loss.compute_margins(products)
        self.columns_ = (np.array(columns) / scale).astype(np.float32)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return compute_projected_distances(probes.values, gallery.values, self.columns_)

    def _sample_triplets(self, points: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> Triplets:
        rng, views = np.random.default_rng(self.seed), get_view_indices(persons, cameras)
        pairs = np.column_stack(sample_genuine_pairs(persons, views, self.max_pairs, rng))
        anchors, matches = pairs.ravel(), pairs[:, ::-1].ravel()  # Each image of a pair is an anchor once.
        points, impostors = self.sample_impostors(points, persons, views, anchors, rng)
        return Triplets(points, anchors, np.column_stack([matches, impostors]))
