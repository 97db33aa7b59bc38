import numpy as np
from scipy.linalg import null_space, orth
from scipy.spatial.distance import cdist, pdist

from reidfuse.metrics import NFST


def make_dataset(person_count, images_per_person, feature_count, seed=0):
    rng = np.random.default_rng(seed)
    persons = np.repeat(np.arange(person_count), images_per_person)
    X = rng.normal(size=(person_count, feature_count))[persons] + 0.7 * rng.normal(
        size=(len(persons), feature_count)
    )
    return X, persons


def test_linear_kernel_projects_onto_null_space_within_span():
    X, persons = make_dataset(8, 3, 60)
    probes, gallery = make_dataset(4, 1, 60, 1)[0], make_dataset(5, 1, 60, 2)[0]
    span = orth((X - X.mean(0)).T)
    basis = span @ null_space((X - X[3 * persons]) @ span)
    assert basis.shape[1] == 7
    actual = NFST(kernel="linear").fit(X, persons).pairwise(probes, gallery)
    np.testing.assert_allclose(actual, cdist(probes @ basis, gallery @ basis, "sqeuclidean"), rtol=1e-3)


def test_rbf_kernel_maps_each_training_person_to_one_point():
    X, persons = make_dataset(8, 3, 5)
    points = NFST().fit(X, persons).transform(X)
    assert points.shape == (24, 7)
    assert np.abs(points - points[3 * persons]).max() < 1e-3 * pdist(points[::3]).min()


def test_empty_null_space_selects_discriminative_feature():
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(20), 4)
    X = np.column_stack([persons + 0.1 * rng.normal(size=80), 30 * rng.normal(size=(80, 3))])
    points = NFST(kernel="linear", max_outputs=1).fit(X, persons).transform(X)
    assert abs(np.corrcoef(points[:, 0], persons)[0, 1]) > 0.99
