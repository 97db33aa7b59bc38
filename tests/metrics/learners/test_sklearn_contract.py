"""Compatibility of the learners with scikit-learn's estimator checks, pipelines and metadata routing."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import CVDCA, LEARNERS, RMLLC, CameraLDA, ProjectionLearner

# Fewer iterations than the defaults, to keep the checks fast.
FAST_PARAMETERS = {
    "itml": {"max_updates": 200, "max_pairs": 50},
    "lmnn": {"max_steps": 2},
    "prdc": {"max_steps": 2, "max_columns": 2, "max_pairs": 50},
    "rdml": {"max_steps": 2, "max_columns": 2, "max_pairs": 50},
    "rmllc": {"max_steps": 2, "max_pairs": 50},
}
TRANSFORMER_NAMES = [
    learner_name for learner_name in LEARNERS if issubclass(LEARNERS[learner_name], ProjectionLearner)
]

RNG = np.random.default_rng(0)
PERSONS, CAMERAS = np.repeat(np.arange(30), 2), np.tile(["a", "b"], 30)
X = (RNG.random((30, 8))[PERSONS] + 0.05 * RNG.random((60, 8))).astype(np.float32)
X[1::2] = X[1::2, ::-1]  # Camera b reverses the feature order.


def make_learner(learner_name):
    return LEARNERS[learner_name](**FAST_PARAMETERS.get(learner_name, {}))


@pytest.mark.parametrize("learner_name", LEARNERS)
def test_check_estimator_passes(learner_name):
    estimator_checks.check_estimator(make_learner(learner_name), on_skip=None)


@pytest.mark.parametrize("learner_name", TRANSFORMER_NAMES)
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
def test_feature_name_and_set_output_checks_pass(learner_name):
    for check in (
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ):
        check(LEARNERS[learner_name].__name__, make_learner(learner_name))


@pytest.mark.parametrize("learner_name", LEARNERS)
def test_fit_rejects_negative_value_of_every_numeric_parameter(learner_name):
    for parameter, default_value in LEARNERS[learner_name]().get_params().items():
        if not isinstance(default_value, bool | str):
            learner = LEARNERS[learner_name](**{parameter: -1})
            with pytest.raises(InputError, match=parameter):
                learner.fit(X, PERSONS)


@pytest.mark.parametrize("learner_name", TRANSFORMER_NAMES)
def test_transform_output_reproduces_pairwise(learner_name):
    learner = make_learner(learner_name)
    vectors = learner.fit_transform(X, PERSONS, CAMERAS)

    actual = -vectors @ vectors.T if isinstance(learner, RMLLC) else cdist(vectors, vectors, "sqeuclidean")
    if isinstance(learner, CameraLDA):
        penalties = learner.compute_penalties(X, CAMERAS)
        actual += penalties[:, None] + penalties

    expected = learner.pairwise(X, X, CAMERAS, CAMERAS)
    np.testing.assert_allclose(actual, expected, atol=1e-5 * np.abs(expected).max())
    assert len(learner.get_feature_names_out()) == vectors.shape[1]


@pytest.mark.parametrize("learner_class", [CameraLDA, CVDCA])
def test_transform_requires_cameras_after_learning_per_camera_projections(learner_class):
    learner = learner_class().fit(X, PERSONS, CAMERAS)

    with pytest.raises(InputError, match="`cameras` is required"):
        learner.transform(X)
    np.testing.assert_array_equal(learner.transform(X, [""] * 60), learner.transform(X, ["unseen"] * 60))


def test_pipeline_without_metadata_routing_raises():
    pipeline = make_pipeline(CameraLDA(), KNeighborsClassifier(1)).fit(X, PERSONS, cameralda__cameras=CAMERAS)

    with pytest.raises(InputError, match="metadata routing"):
        pipeline.predict(X)


def test_pipeline_routes_cameras_to_fit_and_transform():
    learner = CameraLDA().fit(X, PERSONS, CAMERAS)

    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(CameraLDA(), KNeighborsClassifier(1)).fit(X, PERSONS, cameras=CAMERAS)
        predicted_persons = pipeline.predict(X, cameras=CAMERAS)

    np.testing.assert_array_equal(predicted_persons, PERSONS)
    distances, _ = pipeline[-1].kneighbors(learner.transform(X, CAMERAS))
    assert distances.max() < 1e-3  # The classifier was fitted on the per-camera projections.
