from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import Descriptors, Euclidean
from reidfuse.pipeline import Matcher, load_preset
from reidfuse.pipeline.matching.encoding import encode_images
from reidfuse.pipeline.matching.labels import TrainingLabels
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.matching.training import fit_model

PERSONS, CAMERAS = np.arange(60) // 2, np.tile(["a", "b"], 30)
LABELS = TrainingLabels.from_arrays(60, PERSONS, CAMERAS)


@pytest.fixture(scope="module")
def config():
    return ModelConfig.from_preset(load_preset(features="lab,lbp", learner="kissme"))


@pytest.fixture(scope="module")
def descriptors():
    rng = np.random.default_rng(0)
    matrices = [
        rng.normal(size=(30, 8))[PERSONS] + noise_std * rng.normal(size=(60, 8)) for noise_std in (0.7, 1)
    ]
    return [Descriptors(matrix.astype(np.float32), CAMERAS) for matrix in matrices]


def compute_all_distances(model, descriptors):
    encodings = model.encode(descriptors)
    return model.compute_distances(encodings, encodings)


def test_fit_returns_frozen_model_and_leaves_config_unfitted(config, descriptors, serial_workspace):
    model = fit_model(config, descriptors, LABELS, serial_workspace)

    assert not any(hasattr(group.metric, "n_features_in_") for group in config.groups)
    assert not hasattr(config.fusion, "weights_")
    with pytest.raises(FrozenInstanceError):
        model.fusion = None


def test_skipping_calibration_preserves_distances(config, descriptors, serial_workspace):
    calibrated_model = fit_model(config, descriptors, LABELS, serial_workspace)
    uncalibrated_model = fit_model(config, descriptors, LABELS, serial_workspace, calibrate=False)

    np.testing.assert_array_equal(
        *(compute_all_distances(model, descriptors) for model in (calibrated_model, uncalibrated_model))
    )
    with pytest.raises(InputError, match="`false_accept`"):
        uncalibrated_model.calibration.compute_threshold(0.1, 10, True, None)


def test_distances_without_fusion_are_the_group_mean(config, descriptors, serial_workspace):
    groups = tuple(replace(group, metric=Euclidean()) for group in config.groups)
    config = replace(config, groups=groups, preset=config.preset.model_copy(update={"inner_folds": 0}))

    model = fit_model(config, descriptors, LABELS, serial_workspace)

    expected = np.mean([cdist(X.values, X.values) for X in descriptors], axis=0)
    np.testing.assert_allclose(compute_all_distances(model, descriptors), expected, atol=1e-2)


def test_encodings_are_equal_in_memory_and_through_cache(model_path, training_people, serial_workspace):
    fitted_model, images = Matcher.load(model_path).model_, training_people[0][:5]

    in_memory_encodings = encode_images(fitted_model, images, None, serial_workspace)
    cached_encodings = encode_images(fitted_model, images, None, serial_workspace, always_cache=True)

    assert in_memory_encodings.keys() == cached_encodings.keys()
    for index, X in in_memory_encodings.items():
        np.testing.assert_allclose(X.values, cached_encodings[index].values, atol=1e-4 * X.values.std())
