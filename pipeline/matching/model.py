"""The fitted model, which training returns, a model file stores and all commands use for scoring."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import methodcaller
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.text import match_case
from reidfuse.fusion import ScoreFusion, Trial
from reidfuse.fusion.score_fusion import sum_distances
from reidfuse.metrics import CountSketch, Descriptors, Metric, RandomizedPCA
from reidfuse.pipeline.features.groups import FeatureGroup, build_groups
from reidfuse.pipeline.matching.calibration import MatchCalibration
from reidfuse.pipeline.matching.camera_offset import CameraOffset
from reidfuse.pipeline.matching.summary import TrainingSummary
from reidfuse.pipeline.presets.schema import Preset
from reidfuse.pipeline.registry import get_class
from reidfuse.pipeline.runtime.workspace import Workspace

MAX_BLOCK_PAIRS = 2**22

Projection = RandomizedPCA | CountSketch
Encodings = dict[int, Descriptors]
"""The encodings of the same images by each group's metric, keyed by group index."""


@dataclass(frozen=True, eq=False)
class ModelConfig:
    """A preset with its names resolved to unfitted objects, so that a worker needs no registry."""

    preset: Preset
    seed: int
    groups: tuple[FeatureGroup, ...]
    fusion: ScoreFusion

    @classmethod
    def from_preset(cls, preset: Preset, seed: int = 0, device: str = "auto") -> Self:
        """Instantiate the preset's extractors, metrics, normalizer and weighting."""
        normalizer = get_class("normalizer", preset.normalizer)()
        fusion = ScoreFusion(normalizer, get_class("weighting", preset.weighting)())
        return cls(preset, seed, tuple(build_groups(preset, device)), fusion)


@dataclass(frozen=True, eq=False)
class GroupModel:
    """The fitted metric of the group at `index`, and the projection of its input, if any."""

    index: int
    metric: Metric
    projection: Projection | None = None

    def encode(self, X: Descriptors, jobs: int = 1) -> Descriptors:
        """Return `X` in the form that `metric.distances` takes."""
        return self.metric.encode(X if self.projection is None else self.projection.transform(X, jobs))


@dataclass(frozen=True, eq=False)
class FittedModel:
    """An immutable model that encodes descriptors and computes fused distances between encodings.

    Attributes
    ----------
    config : ModelConfig
    group_models : tuple of GroupModel
        One for each of ``config.groups``. After `compact`, only those with a nonzero weight.
    fusion : ScoreFusion or None
        None if the groups' distances are averaged without normalization.
    calibration : MatchCalibration
    camera_offset : CameraOffset
    trials : tuple of Trial
        Each group's distances on the validation splits. They are not saved.
    summary : TrainingSummary or None
        It is not saved.
    fingerprint : str or None
        The content hash of the file that the model was read from.
    training_digests : uint64 ndarray or None
        The sorted `compute_image_digests` of the training images, or None if the model file has none.
    """

    config: ModelConfig
    group_models: tuple[GroupModel, ...]
    fusion: ScoreFusion | None = None
    calibration: MatchCalibration = field(default_factory=MatchCalibration)
    camera_offset: CameraOffset = field(default_factory=CameraOffset)
    trials: tuple[Trial, ...] = ()
    summary: TrainingSummary | None = None
    fingerprint: str | None = None
    training_digests: np.ndarray | None = None

    @property
    def groups(self) -> list[FeatureGroup]:
        """The group of each of `group_models`."""
        return [self.config.groups[group_model.index] for group_model in self.group_models]

    @property
    def weights(self) -> np.ndarray:
        """The fusion weight of each of ``config.groups``."""
        group_count = len(self.config.groups)
        return np.full(group_count, 1 / group_count) if self.fusion is None else self.fusion.weights_

    @cached_property
    def zero_encodings(self) -> Encodings:
        """The encodings of an all-zero descriptor, which give each group's output width."""
        return self.encode([Descriptors(np.zeros((1, group.width), np.float32)) for group in self.groups])

    def resolve_cameras(self, cameras: ArrayLike) -> NDArray[np.str_]:
        """Return `cameras` in the case that they had in training.

        Directory layouts put a camera's name in lower case, and manifests and MOT files keep its case.
        """
        adapted_cameras = (
            str(name)
            for group_model in self.group_models
            for name in getattr(group_model.metric, "cameras_", ())
        )
        return match_case(cameras, {*adapted_cameras, *self.camera_offset.cameras})

    def drop_unused_groups(self) -> Self:
        """Return the model without the groups of weight 0. Fused distances do not change."""
        return replace(
            self,
            group_models=tuple(
                group_model for group_model in self.group_models if self.weights[group_model.index] > 0
            ),
        )

    def compact(self, workspace: Workspace) -> Self:
        """Return the model without unused groups, after its metrics release the training descriptors."""
        model = self.drop_unused_groups()
        tasks = [(group_model.metric,) for group_model in model.group_models]
        list(workspace.map(methodcaller("compact"), tasks, "Compacting", threads=True))
        return model

    def encode(self, descriptors: Sequence[Descriptors], jobs: int = 1) -> Encodings:
        """Encode one set of descriptors for each of `groups`."""
        return {
            group_model.index: group_model.encode(X, jobs)
            for group_model, X in zip(self.group_models, descriptors, strict=True)
        }

    def compute_distances(
        self,
        probes: Encodings,
        gallery: Encodings,
        group_callback: Callable[[int, np.ndarray], object] | None = None,
    ) -> np.ndarray:
        """Return the fused distances, of shape (n_probes, n_gallery).

        `group_callback` receives each group's index and distance matrix. Only one is in memory at a time.
        """

        def compute_group_distances(group_model: GroupModel) -> tuple[int, np.ndarray]:
            distances = group_model.metric.distances(probes[group_model.index], gallery[group_model.index])
            if group_callback is not None:
                group_callback(group_model.index, distances)
            return group_model.index, distances

        normalizers = () if self.fusion is None else self.fusion.normalizers_
        fused_distances = sum_distances(
            map(compute_group_distances, self.group_models), self.weights, normalizers
        )
        first_index = self.group_models[0].index
        return self.camera_offset.apply(
            fused_distances, probes[first_index].cameras, gallery[first_index].cameras
        )

    def iter_distance_blocks(self, probes: Encodings, gallery: Encodings) -> Iterator[np.ndarray]:
        """Yield the result of `compute_distances` for consecutive blocks of probes."""
        for rows in split_probes(len(get_cameras(probes)), len(next(iter(gallery.values())))):
            yield self.compute_distances(select_rows(probes, rows), gallery)


def select_rows(encodings: Encodings, rows: slice | np.ndarray) -> Encodings:
    """Return the encodings of the images at `rows`."""
    return {index: X[rows] for index, X in encodings.items()}


def get_cameras(encodings: Encodings) -> list[str]:
    """Return the camera of each encoded image, or the empty string where it is unknown."""
    X = next(iter(encodings.values()))
    return [""] * len(X) if X.cameras is None else X.cameras.tolist()


def split_probes(probe_count: int, gallery_size: int) -> list[slice]:
    """Split the probes into blocks of at most `MAX_BLOCK_PAIRS` distances, or of one probe."""
    block_size = max(1, MAX_BLOCK_PAIRS // gallery_size)
    return [slice(start, start + block_size) for start in range(0, probe_count, block_size)]
