import numpy as np

from reidfuse.metrics import CountSketch, Descriptors


def test_columns_are_signed_and_summed_modulo_output_width():
    sketch = CountSketch(n_components=2).fit(X := Descriptors(np.array([[1.0, 10, 100, 1000, 10000]])))
    sketch.signs_ = np.array([1, -1, -1, 1, 1], np.int8)

    assert sketch.transform(X).values.tolist() == [[9901, 990]]


def test_cosine_error_is_within_documented_bound():
    X = np.random.default_rng(0).uniform(size=(100, 20_000)).astype(np.float32) ** 4
    X /= np.linalg.norm(X, axis=1, keepdims=True)

    sketched_X = CountSketch().fit(Descriptors(X)).transform(Descriptors(X), jobs=2).values

    assert np.sqrt(np.mean((sketched_X @ sketched_X.T - X @ X.T) ** 2)) < 1.5 / 4093**0.5
