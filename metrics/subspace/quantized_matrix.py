"""A matrix of 8-bit or 16-bit integers that is multiplied without a float32 copy."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.data.utils.arrays import as_read_only

MAX_KERNEL_ROWS = 32  # For more rows, BLAS is faster despite the conversion.
CHUNK_LENGTH = 1536  # Four rows of this many inputs stay in the L1 cache.
BLAS_CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class QuantizedMatrix:
    """The float32 matrix ``values * scales``, as the right operand of ``@``.

    A product with a few rows is limited by memory bandwidth, so 8-bit values make it several times as fast.

    Parameters
    ----------
    values : int8 or int16 ndarray of shape (n_inputs, n_outputs)
        Column-major; otherwise each product copies it.
    scales : float32 ndarray of shape (n_inputs, 1)
    """

    values: NDArray[np.signedinteger]
    scales: NDArray[np.float32]
    __array_ufunc__: ClassVar = None  # NumPy's ``@`` then defers to `__rmatmul__`.

    def __getitem__(self, key: tuple[slice, slice]) -> Self:
        return type(self)(self.values[key], self.scales[key[0]])

    def __rmatmul__(self, rows: np.ndarray) -> NDArray[np.float32]:
        input_count, output_count = self.values.shape
        # The kernel does not check bounds.
        if rows.shape[1:] != (input_count,) or self.scales.shape != (input_count, 1):
            raise ValueError(
                f"Cannot multiply shape {rows.shape} by values of shape {self.values.shape} "
                f"with scales of shape {self.scales.shape}."
            )
        inputs = np.multiply(rows, self.scales.T, dtype=np.float32, order="C")
        outputs = np.zeros((len(rows), output_count), np.float32)
        if len(rows) <= MAX_KERNEL_ROWS:
            _add_products(inputs, as_read_only(self.values.T, self.values.dtype.type), outputs)
        else:
            chunk_length = max(1, BLAS_CHUNK_VALUES // output_count)
            for start in range(0, input_count, chunk_length):
                chunk = slice(start, start + chunk_length)
                outputs += inputs[:, chunk] @ self.values[chunk].astype(np.float32)
        return outputs


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})
def _add_products(inputs: NDArray[np.float32], columns: np.ndarray, out: NDArray[np.float32]) -> None:
    """Add ``inputs @ columns.T`` to `out`, in tiles of 4 rows × 2 columns, and then of 1 row × 4 columns.

    A tile that extends beyond the last column repeats that column, and discards the extra sums.
    """
    tiled_row_count, last_column = len(inputs) // 4 * 4, len(columns) - 1
    for start in range(0, inputs.shape[1], CHUNK_LENGTH):
        stop = start + CHUNK_LENGTH
        for i in range(0, tiled_row_count, 4):
            x0, x1 = inputs[i, start:stop], inputs[i + 1, start:stop]
            x2, x3 = inputs[i + 2, start:stop], inputs[i + 3, start:stop]
            for j in range(0, len(columns), 2):
                w0, w1 = columns[j, start:stop], columns[min(j + 1, last_column), start:stop]
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = np.float32(0)
                for k in range(len(w0)):
                    a, b = np.float32(w0[k]), np.float32(w1[k])
                    a0, a1, a2, a3 = a0 + a * x0[k], a1 + a * x1[k], a2 + a * x2[k], a3 + a * x3[k]
                    b0, b1, b2, b3 = b0 + b * x0[k], b1 + b * x1[k], b2 + b * x2[k], b3 + b * x3[k]
                for offset in range(4):
                    out[i + offset, j] += (a0, a1, a2, a3)[offset]
                    if j < last_column:
                        out[i + offset, j + 1] += (b0, b1, b2, b3)[offset]
    for j in range(0, len(columns), 4):
        w0, w1 = columns[j], columns[min(j + 1, last_column)]
        w2, w3 = columns[min(j + 2, last_column)], columns[min(j + 3, last_column)]
        for i in range(tiled_row_count, len(inputs)):
            a0 = a1 = a2 = a3 = np.float32(0)
            for k in range(len(w0)):
                x = inputs[i, k]
                a0, a1 = a0 + x * np.float32(w0[k]), a1 + x * np.float32(w1[k])
                a2, a3 = a2 + x * np.float32(w2[k]), a3 + x * np.float32(w3[k])
            for offset in range(min(4, len(columns) - j)):
                out[i, j + offset] += (a0, a1, a2, a3)[offset]
