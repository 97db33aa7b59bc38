import numpy as np
import pytest

from reidfuse.metrics.subspace import quantized_matrix
from reidfuse.metrics.subspace.quantized_matrix import CHUNK_LENGTH, MAX_KERNEL_ROWS, QuantizedMatrix


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("row_count", [0, 1, 4, 11, MAX_KERNEL_ROWS + 1])
@pytest.mark.parametrize("columns", [slice(None), slice(2, 6)])
def test_product_matches_float64_product(monkeypatch, dtype, row_count, columns):
    monkeypatch.setattr(quantized_matrix, "BLAS_CHUNK_VALUES", 4000)
    rng, max_value, input_count = np.random.default_rng(0), np.iinfo(dtype).max, CHUNK_LENGTH + 13
    quantized_values = np.asfortranarray(rng.integers(-max_value, max_value, (input_count, 7), dtype))
    scales, rows = (
        rng.random((input_count, 1), np.float32) / max_value,
        rng.normal(size=(row_count, input_count)),
    )

    actual = rows @ QuantizedMatrix(quantized_values, scales)[:, columns]

    np.testing.assert_allclose(actual, rows @ (quantized_values * scales)[:, columns], atol=1e-4)


@pytest.mark.parametrize(("input_count", "scale_count"), [(1, 5), (9, 5), (5, 1)])
def test_mismatched_shapes_raise(input_count, scale_count):
    matrix = QuantizedMatrix(np.ones((5, 2), np.int8), np.ones((scale_count, 1), np.float32))
    with pytest.raises(ValueError, match="Cannot multiply"):
        np.ones((1, input_count)) @ matrix
