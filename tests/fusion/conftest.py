import numpy as np
import pytest

from reidfuse.fusion import Calibration, Trial


@pytest.fixture
def make_gaussian_trial():
    """Return a factory of single-shot trials with unit normal scores, genuine ones lower by `separations`."""

    def make_trial(separations, person_count=200, seed=0, correlation=0.0):
        rng = np.random.default_rng(seed)
        is_genuine = np.eye(person_count, dtype=bool)
        common_noise, independent_noise = (
            rng.normal(size=is_genuine.shape),
            rng.normal(size=(len(separations), *is_genuine.shape)),
        )
        noise = correlation**0.5 * common_noise + (1 - correlation) ** 0.5 * independent_noise
        return Trial(noise - np.multiply.outer(separations, is_genuine), is_genuine, ~is_genuine)

    return make_trial


@pytest.fixture(scope="session")
def fit_calibration():
    """Return a function that fits on unit normal impostor distances with the mean `offset`."""

    def fit_on_normal_distances(person_count, offset=0.0, estimated=False):
        is_genuine = np.eye(person_count, dtype=bool)
        distances = np.random.default_rng(0).normal(offset, size=(1, *is_genuine.shape)) - 4 * is_genuine
        return Calibration(estimated=estimated).fit(
            [Trial(distances, is_genuine & (not estimated), ~is_genuine)]
        )

    return fit_on_normal_distances


@pytest.fixture(scope="session")
def calibration(fit_calibration):
    return fit_calibration(300)


@pytest.fixture
def rng():
    return np.random.default_rng(1)
