import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from reidfuse.metrics import LMNN
from reidfuse.metrics.learners.lmnn import find_target_neighbors


def test_targets_are_nearest_same_person_neighbors():
    points = np.array([[0.0], [0.1], [1], [5], [3], [9]])

    anchors, targets = find_target_neighbors(points, np.array([0, 1, 0, 1, 0, 2]), 1)

    assert dict(zip(anchors, targets, strict=True)) == {0: 2, 2: 0, 4: 2, 1: 3, 3: 1}


@pytest.mark.parametrize("rejection", [False, True])
@pytest.mark.parametrize("impostor_count", [18, 7])
def test_loss_matches_definition_and_gradient_matches_finite_differences(rejection, impostor_count):
    rng = np.random.default_rng(0)
    points, persons, projection = rng.normal(size=(18, 4)), np.arange(18) % 5, rng.normal(size=(4, 4))
    anchors, targets = find_target_neighbors(points, persons, 2)
    impostor_rows = np.random.default_rng(0).permutation(18)[:impostor_count]

    def compute_reference_loss(flat_projection):
        mapped_points = points @ flat_projection.reshape(4, 4)
        distances = cdist(mapped_points, mapped_points, "sqeuclidean")
        target_distances = distances[anchors, targets]
        hinges = np.maximum(
            0, 1 + (target_distances.mean() if rejection else target_distances[:, None]) - distances[anchors]
        )
        hinges *= persons[anchors, None] != persons
        return 0.7 * target_distances.sum() + 0.3 * hinges[:, impostor_rows].sum() * 18 / impostor_count

    learner = LMNN(push=0.3, rejection=rejection, max_impostors=impostor_count)
    loss, gradient = learner.make_objective(points, persons, anchors, targets)(projection)

    assert loss == pytest.approx(compute_reference_loss(projection), rel=1e-5)
    np.testing.assert_allclose(
        gradient.ravel(), approx_fprime(projection.ravel(), compute_reference_loss), atol=0.01
    )
