"""The binary rows of a gallery: precise encodings, and 8-bit codes for scanning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import njit

from reidfuse.data.utils.batching import split_evenly
from reidfuse.metrics import Descriptors
from reidfuse.pipeline.gallery.rows import parse_rows, serialize_rows
from reidfuse.pipeline.matching.embedding import Embedder, find_unfactorizable_reason
from reidfuse.pipeline.matching.model import Encodings, FittedModel

MAX_KERNEL_PROBES = 4  # For more probes, converting the codes to float32 for BLAS is faster.
CONVERSION_BATCH_SIZE = 2048  # The number of codes that are converted at once.


class Codec:
    """Converts between a model's encodings and rows of bytes. Each row ends with a checksum.

    Attributes
    ----------
    has_codes : bool
        Whether the fused distance is an inner product. If so, each image has a code, from which a scan
        estimates distances, and its encodings have 16 bits per value. Otherwise they are stored as float32.
    code_type : numpy.dtype
        The structured type of a code's row.
    """

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.has_codes = model.fusion is not None and find_unfactorizable_reason(model) is None
        self._embedder = Embedder(model) if self.has_codes else None
        value_type = "<i2" if self.has_codes else "<f4"
        widths = {index: X.width for index, X in model.zero_encodings.items()}
        group_fields = [(str(index), value_type, (width,)) for index, width in widths.items()]
        self._encoding_type = _build_row_type([("scales", "<f4", (len(widths),)), *group_fields])
        code_width = self._embedder.factor_width if self._embedder else 0
        self.code_type = _build_row_type([("vector", "i1", (code_width,)), ("scale", "<f4"), ("bias", "<f4")])

    def pack(self, encodings: Encodings) -> list[tuple[bytes, bytes | None]]:
        """Return, for each image, the row of its encodings and the row of its code."""
        rows = np.zeros(len(next(iter(encodings.values()))), self._encoding_type)
        for column, (index, X) in enumerate(encodings.items()):
            values, scales = _quantize_rows(X.values, np.int16) if self.has_codes else (X.values, 1)
            rows[str(index)], rows["scales"][:, column] = values, scales
        if self._embedder is None:
            return [(row, None) for row in serialize_rows(rows)]
        factors, codes = self._embedder.factorize(encodings), np.zeros(len(rows), self.code_type)
        codes["vector"], codes["scale"] = _quantize_rows(factors.vectors, np.int8)
        codes["bias"] = factors.biases
        return list(zip(serialize_rows(rows), serialize_rows(codes), strict=True))

    def unpack_encodings(self, blobs: Sequence[bytes], cameras: np.ndarray) -> Encodings:
        """Return the encodings in `blobs`."""
        rows = parse_rows(blobs, self._encoding_type)
        return {
            index: Descriptors(rows[str(index)] * rows["scales"][:, column, None], cameras)
            for column, index in enumerate(self.model.zero_encodings)
        }

    def estimate_distances(self, probes: Encodings, code_blocks: Sequence[np.ndarray]) -> np.ndarray:
        """Return approximate fused distances, without the camera offset, of shape (n_probes, n_codes)."""
        assert self._embedder is not None
        factors = self._embedder.factorize(probes)
        vectors, distance_blocks = np.ascontiguousarray(-2 * factors.vectors, np.float32), []
        for codes in code_blocks:
            if len(vectors) <= MAX_KERNEL_PROBES:
                products = _multiply_codes(vectors, codes.view(np.int8).reshape(len(codes), -1))
            else:
                chunks = (codes["vector"][rows] for rows in split_evenly(len(codes), CONVERSION_BATCH_SIZE))
                products = np.hstack([vectors @ chunk.astype(np.float32).T for chunk in chunks])
            distance_blocks.append(products * codes["scale"] + codes["bias"])
        return np.asarray(np.hstack(distance_blocks) + factors.biases[:, None], np.float64)


def _build_row_type(fields: list[Any]) -> np.dtype:
    return np.dtype([*fields, ("checksum", "<u4")], align=True)


def _quantize_rows(values: np.ndarray, dtype: type[np.signedinteger]) -> tuple[np.ndarray, np.ndarray]:
    scales = np.maximum(np.abs(values).max(axis=1), 1e-30) / np.float32(np.iinfo(dtype).max)
    return np.rint(values / scales[:, None]).astype(dtype), scales


@njit(cache=True, nogil=True, fastmath=True)
def _multiply_codes(vectors: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return ``vectors @ codes[:, :width].T`` for float32 `vectors` of that width and int8 `codes`.

    It reads four distant rows at once, which doubles the memory throughput of one core.
    """
    products = np.empty((len(vectors), len(codes)), np.float32)
    stride, last_row = (len(codes) + 3) // 4, len(codes) - 1
    for row_0 in range(stride):
        row_1, row_2 = min(row_0 + stride, last_row), min(row_0 + 2 * stride, last_row)
        row_3 = min(row_0 + 3 * stride, last_row)
        code_0, code_1, code_2, code_3 = codes[row_0], codes[row_1], codes[row_2], codes[row_3]
        for probe_index in range(len(vectors)):
            vector, output = vectors[probe_index], products[probe_index]
            sum_0 = sum_1 = sum_2 = sum_3 = np.float32(0)
            for column in range(len(vector)):
                sum_0 += vector[column] * np.float32(code_0[column])
                sum_1 += vector[column] * np.float32(code_1[column])
                sum_2 += vector[column] * np.float32(code_2[column])
                sum_3 += vector[column] * np.float32(code_3[column])
            output[row_0], output[row_1], output[row_2], output[row_3] = sum_0, sum_1, sum_2, sum_3
    return products
