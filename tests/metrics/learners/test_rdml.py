"""RDML and PRDC, and the loss and optimizers that they share."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import PRDC, RDML
from reidfuse.metrics.learners._relative_distance import (
    ColumnLoss,
    run_conjugate_gradient,
    run_gradient_descent,
)
from reidfuse.metrics.learners._triplets import Triplets

RNG = np.random.default_rng(0)
PERSONS = np.repeat(np.arange(12), 4)
X = (RNG.random((12, 7))[PERSONS] + RNG.random((48, 7)) * np.linspace(0.3, 2, 7)).astype(np.float32)
ANCHORS = np.arange(48)
TRIPLETS = Triplets(X, ANCHORS, np.column_stack([ANCHORS ^ 1, RNG.integers(48, size=(48, 3))]))
MARGINS, PREVIOUS_COLUMNS = RNG.normal(size=(48, 3)), tuple(RNG.normal(size=(2, 7)))
LOSS = ColumnLoss(TRIPLETS, MARGINS, regularization=0.01, previous_columns=PREVIOUS_COLUMNS, perturbation=0.2)


def compute_reference_loss(column):
    differences = np.abs(X[ANCHORS, None] - X[TRIPLETS.partners]).astype(np.float64)
    for previous_column in PREVIOUS_COLUMNS:
        differences -= (
            (differences @ previous_column)[..., None]
            * previous_column
            / np.sum((previous_column + 0.2) ** 2)
        )
    margins = MARGINS + (differences[:, :1] @ column) ** 2 - (differences[:, 1:] @ column) ** 2
    return np.logaddexp(0, margins).mean() + 0.01 * column @ column


def test_loss_matches_definition_and_gradient_matches_finite_differences():
    column = np.linspace(-1, 2, 7)
    products = LOSS.project_differences(column)

    assert LOSS.compute_loss(column, products) == pytest.approx(compute_reference_loss(column), rel=1e-5)
    np.testing.assert_allclose(
        LOSS.compute_gradient(column, products), approx_fprime(column, compute_reference_loss), atol=1e-5
    )


@pytest.mark.parametrize(
    ("optimizer", "max_steps"), [(run_conjugate_gradient, 25), (run_gradient_descent, 1000)]
)
def test_optimizer_minimum_matches_scipy(optimizer, max_steps):
    expected = minimize(compute_reference_loss, LOSS.initialize_column()).fun

    assert compute_reference_loss(optimizer(LOSS, max_steps, 1e-12)) == pytest.approx(expected, abs=1e-6)


def test_distance_sums_squared_projections_of_absolute_differences():
    learner = RDML().fit(X, PERSONS)

    expected = np.square(np.abs(X[:20, None] - X) @ learner.columns_.T).sum(axis=2)

    np.testing.assert_allclose(learner.pairwise(X[:20], X), expected, rtol=1e-4, atol=1e-4)


def test_columns_are_orthogonal_unless_perturbed():
    def compute_max_cosine(perturbation):
        columns = RDML(perturbation=perturbation, clustering="none").fit(X, PERSONS).columns_
        columns /= np.linalg.norm(columns, axis=1, keepdims=True)
        return np.abs(np.triu(columns @ columns.T, 1)).max()

    assert compute_max_cosine(0) < 1e-4 < 1e-2 < compute_max_cosine(0.5)


def test_rdml_with_all_extensions_disabled_equals_prdc():
    ablated_learner = RDML(
        clustering="none", regularization=0, perturbation=0, optimizer="descent", tolerance=1e-3
    )

    np.testing.assert_array_equal(ablated_learner.fit(X, PERSONS).columns_, PRDC().fit(X, PERSONS).columns_)


def test_persons_with_at_most_n_centers_images_are_not_clustered():
    cameras = np.tile(["a", "b"], 24)
    clustered_learner, unclustered_learner = (
        RDML(clustering=clustering, n_centers=4) for clustering in ("person", "none")
    )

    np.testing.assert_array_equal(
        *(learner.fit(X, PERSONS, cameras).columns_ for learner in (clustered_learner, unclustered_learner))
    )


@pytest.mark.parametrize("clustering", ["person", "pooled"])
def test_single_center_is_mean_of_impostors(clustering):
    learner = RDML(clustering=clustering, n_centers=1)

    points, rows = learner.sample_impostors(X[:12], PERSONS[:12], ANCHORS[:12], ANCHORS[:1], RNG)

    impostor_means = X[4:12].reshape(2 if clustering == "person" else 1, -1, 7).mean(axis=1)
    assert np.abs(points[rows[0], None] - impostor_means).max(axis=2).min(axis=1).max() < 1e-5


def test_distances_are_scale_invariant():
    downscaled_distances, upscaled_distances = (
        RDML().fit(X * scale, PERSONS).pairwise(X * scale, X * scale) for scale in (1 / 64, 1024)
    )

    np.testing.assert_allclose(downscaled_distances, upscaled_distances, rtol=1e-4)


def test_unknown_clustering_error_lists_choices():
    with pytest.raises(InputError, match="person, pooled, none"):
        RDML(clustering="all").fit(X, PERSONS)
