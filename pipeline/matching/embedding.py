"""One vector for each image, from the inner-product form of a model's fused distance."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr, solve

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_choice
from reidfuse.metrics import Factors
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.pipeline.matching.model import Encodings, FittedModel, get_cameras

Role = Literal["probe", "gallery"]
type Filter = tuple[np.ndarray, ...]  # The factors of a matrix product.

MAX_WIDTH = 1024
# A square root is replaced by its tangent this many standard deviations below the mean distance.
TANGENT_DEVIATIONS = 2.0
# The cosine form leaves a group's components with more than this fraction of its variance unscaled.
LEADING_VARIANCE_FRACTION = 0.03
PENALTY_GAIN, MAX_EXPONENT = 2.5, 2.0
# The projection prefers components with more than this fraction of the total variance, by this factor.
RETAINED_VARIANCE_FRACTION, RETAINED_GAIN = 1e-3, 30.0


def find_unfactorizable_reason(model: FittedModel) -> str | None:
    """Return the reason why the fused distance has no inner-product form, or None if it has one."""
    if model.fusion is not None and not all(normalizer.is_linear for normalizer in model.fusion.normalizers_):
        return f"its normalizer {model.config.preset.normalizer} is not linear"
    for group, group_model in zip(model.groups, model.group_models, strict=True):
        if group_model.metric.factorize(model.zero_encodings[group_model.index]) is None:
            return f"the distance of its group {group.name} is not an inner product"
    return None


class Embedder:
    """Converts the encodings of `model` to embeddings. Raises `InputError` if the model has none."""

    def __init__(self, model: FittedModel) -> None:
        if reason := find_unfactorizable_reason(model):
            raise InputError(
                f"The preset {model.config.preset.name} has no embedding, because {reason}. "
                "Fit a model with the preset classic or fast."
            )
        self.model = model
        zero_factors = self._factorize_groups(model.zero_encodings)
        linear_maps = [
            self._linearize(group_model.index, factors)
            for group_model, factors in zip(model.group_models, zero_factors, strict=True)
        ]
        self._slopes = [slope for slope, _ in linear_maps]
        self._intercept = sum(intercept for _, intercept in linear_maps)
        self._widths = [factors.vectors.shape[1] for factors in zero_factors]

    @property
    def factor_width(self) -> int:
        """The number of columns of the vectors that `factorize` returns."""
        return sum(self._widths)

    def factorize(self, encodings: Encodings) -> Factors:
        """Return the factors of the fused distance, without the camera offset."""
        group_terms = list(zip(self._slopes, self._factorize_groups(encodings), strict=True))
        vectors = np.hstack(
            [slope**0.5 * factors.vectors for slope, factors in group_terms], dtype=np.float32
        )
        biases = (
            np.sum([slope * factors.biases for slope, factors in group_terms], axis=0) + self._intercept / 2
        )
        return Factors(vectors, biases.astype(np.float32))

    def embed(self, encodings: Encodings, role: Role | None = None) -> NDArray[np.float32]:
        """Return the embeddings. The inner product of the two roles is the negative fused distance."""
        check_role(role)
        vectors, biases, _ = self.factorize(encodings)
        if role is None:
            return self._embed_for_cosine(vectors, biases)
        offset = self.model.camera_offset
        cameras = np.array(offset.cameras if offset.value else (), np.str_)
        one_hot, ones = np.array(get_cameras(encodings))[:, None] == cameras, np.ones_like(biases)
        if role == "probe":
            return np.column_stack([2 * vectors, -ones, -biases, np.float32(-offset.value) * one_hot])
        return np.column_stack([vectors, biases, ones, one_hot])

    def _embed_for_cosine(self, vectors: np.ndarray, biases: np.ndarray) -> NDArray[np.float32]:
        """Return unit vectors whose cosines approximate the ranking, including the hubness penalties.

        A cosine has no additive term. With a constant column appended, it behaves like a Euclidean distance,
        so scaling an image's vector up moves it away from all other images. Only the trailing components are
        scaled, because they are nearly orthogonal between images, whether or not these show one person.
        """
        squared_norms = np.einsum("ij,ij->i", vectors, vectors)
        penalties = biases - self._intercept / 2 - squared_norms - self._mean_penalty
        exponents = PENALTY_GAIN * penalties / np.maximum(squared_norms, 1e-12)
        vectors = normalize_rows(vectors)
        leading_components = _apply_filters(vectors, self._leading_filters)
        vectors = leading_components + np.exp(exponents.clip(-MAX_EXPONENT, MAX_EXPONENT))[:, None] * (
            vectors - leading_components
        )
        if vectors.shape[1] >= MAX_WIDTH:
            vectors = vectors @ self._projection
        return normalize_rows(np.column_stack([vectors, np.ones(len(vectors))]).astype(np.float32))

    def _factorize_groups(self, encodings: Encodings) -> list[Factors]:
        group_factors = (
            group_model.metric.factorize(encodings[group_model.index])
            for group_model in self.model.group_models
        )
        # `__init__` has checked that no element is None.
        return [factors for factors in group_factors if factors is not None]

    def _linearize(self, group_index: int, factors: Factors) -> tuple[float, float]:
        """Return the slope and intercept from the value of a group's factors to its term in the fusion."""
        weight, slope, intercept, tangent_point = float(self.model.weights[group_index]), 1.0, 0.0, 1.0
        if self.model.fusion is not None:
            normalizer = self.model.fusion.normalizers_[group_index]
            intercept, value_at_one = normalizer.transform(np.array([0.0, 1.0])).tolist()
            slope = value_at_one - intercept
            near_distance = normalizer.mean_ - TANGENT_DEVIATIONS * normalizer.std_
            tangent_point = max(near_distance, normalizer.mean_ / 2, 1e-6)
        if factors.is_squared:
            slope, intercept = slope / (2 * tangent_point), intercept + slope * tangent_point / 2
        return weight * slope, weight * intercept

    @cached_property
    def _covariance_factors(self) -> list[np.ndarray]:
        """Each group's `Metric.estimate_covariance_factor`, scaled like its vectors, or else no rows."""
        factors = (group_model.metric.estimate_covariance_factor() for group_model in self.model.group_models)
        return [
            np.zeros((0, width)) if factor is None else slope**0.5 * factor.astype(np.float64)
            for factor, slope, width in zip(factors, self._slopes, self._widths, strict=True)
        ]

    @cached_property
    def _mean_penalty(self) -> float:
        """The mean bias minus the mean squared norm. The vectors of different persons average to 0."""
        if self.model.fusion is None:
            return 0.0
        means = (
            self.model.fusion.normalizers_[group_model.index].mean_ for group_model in self.model.group_models
        )
        groups = zip(self._covariance_factors, self._slopes, means, strict=True)
        return float(
            sum(slope * mean / 2 - np.sum(factor**2) for factor, slope, mean in groups if len(factor))
        )

    @cached_property
    def _leading_filters(self) -> list[Filter]:
        return [
            _build_filter(factor, LEADING_VARIANCE_FRACTION * np.sum(factor**2))
            for factor in self._covariance_factors
        ]

    @cached_property
    def _projection(self) -> np.ndarray:
        """A matrix of `MAX_WIDTH` - 1 columns that keeps high-variance components and sketches the others.

        Unlike eigenvectors, it is a continuous function of the model, so quantization does not rotate it.
        """
        factors, width = self._covariance_factors, MAX_WIDTH - 1
        ridge = RETAINED_VARIANCE_FRACTION * sum(np.sum(factor**2) for factor in factors)
        # NumPy guarantees the stream of RandomState, but not that of Generator, across its versions.
        rows = np.random.RandomState(0).standard_normal((width, self.factor_width)).astype(np.float32)
        rows += RETAINED_GAIN * _apply_filters(rows, [_build_filter(factor, ridge) for factor in factors])
        basis, upper_triangular = qr(rows.T, mode="economic", overwrite_a=True, check_finite=False)
        rows = (basis * np.sign(upper_triangular.diagonal())).T
        retained_rows = _apply_filters(rows, [_build_filter(factor, ridge / 10) for factor in factors])
        retained_count = min(float(np.vdot(retained_rows, rows)), width - MAX_WIDTH / 4)
        # The remaining columns sample the remaining dimensions. This gain removes the bias of their products.
        gain = ((self.factor_width - retained_count) / (width - retained_count)) ** 0.5
        return np.asarray(retained_rows + gain * (rows - retained_rows)).T


def check_role(role: str | None) -> None:
    """Raise `InputError` unless `role` is None, "probe" or "gallery"."""
    if role is not None:
        check_choice(["probe", "gallery"], role=role)


def _build_filter(factor: np.ndarray, ridge: float) -> Filter:
    """Return one or two matrices whose product is C (C + ridge I)⁻¹, where C = ``factor.T @ factor``."""
    if 2 * len(factor) > factor.shape[1]:  # The product is smaller than its two factors.
        covariance = factor.T @ factor
        regularized_covariance = covariance + (ridge + 1e-30) * np.eye(len(covariance))
        return (solve(regularized_covariance, covariance, assume_a="pos").astype(np.float32),)
    gram = factor @ factor.T + (ridge + 1e-30) * np.eye(len(factor))
    return factor.T.astype(np.float32), solve(gram, factor, assume_a="pos").astype(np.float32)


def _apply_filters(rows: np.ndarray, filters: Sequence[Filter]) -> np.ndarray:
    """Multiply `rows` by the block-diagonal matrix of `filters`."""
    outputs, start = np.empty_like(rows), 0
    for matrices in filters:
        columns = slice(start, start := start + len(matrices[0]))
        outputs[:, columns] = reduce(np.matmul, matrices, rows[:, columns])
    return outputs
