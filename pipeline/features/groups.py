"""Feature groups: a preset's groups with their extractors and metrics instantiated."""

import hashlib
import inspect
import json
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reidfuse.data import ImageLike
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Crop, Extractor
from reidfuse.extractors.crop import HEIGHT, WIDTH
from reidfuse.extractors.tables import TABLES_FILE, record_table_accesses
from reidfuse.metrics import NATIVE_DISTANCES, Metric
from reidfuse.metrics.pairwise import compute_inner_products, normalize_rows
from reidfuse.pipeline.features.adapters import ExtractorAdapter, LearnerAdapter
from reidfuse.pipeline.features.precomputed import PrecomputedExtractor
from reidfuse.pipeline.presets.schema import Feature, Group, Preset
from reidfuse.pipeline.registry import NO_LEARNER, create_estimator, get_class

HISTOGRAM_DISTANCES = ("bhattacharyya", "l1")
VECTOR_DISTANCES = (*HISTOGRAM_DISTANCES, "cosine", "euclidean")


@dataclass(frozen=True, eq=False)
class ExtractorSpec:
    """An extractor and its cache `key`, a hash of everything but the image that affects a descriptor."""

    name: str
    extractor: Extractor
    key: str
    width: int
    revision: str
    uses_gpu: bool = False


@dataclass(frozen=True, eq=False)
class GroupFeature:
    """The `columns` of one extractor's descriptor that a group uses, and their preprocessing."""

    spec: ExtractorSpec
    power: float
    unit_length: bool
    scale: float
    columns: NDArray[np.intp] | None = None

    @property
    def width(self) -> int:
        return self.spec.width if self.columns is None else len(self.columns)

    @cached_property
    def column_selector(self) -> slice | NDArray[np.intp]:
        """`columns` as an index: a slice if they are consecutive, which avoids a copy."""
        if self.columns is None:
            return slice(None)
        if len(self.columns) and (np.diff(self.columns) == 1).all() and self.columns[0] >= 0:
            return slice(self.columns[0], self.columns[-1] + 1)
        return self.columns

    def transform(self, descriptors: np.ndarray) -> np.ndarray:
        """Apply `power`, `unit_length` and `scale` to rows that hold this feature's columns."""
        return self.apply_scaling(apply_power(descriptors, self.power))

    def apply_scaling(self, descriptors: np.ndarray) -> np.ndarray:
        """Apply `unit_length` and `scale` to the result of `apply_power`."""
        if self.unit_length:
            return normalize_rows(descriptors, self.scale)
        return descriptors if self.scale == 1 else descriptors * np.float32(self.scale)


@dataclass(frozen=True, eq=False)
class FeatureGroup:
    """Features that are concatenated for one metric. `metric` is unfitted."""

    name: str
    features: tuple[GroupFeature, ...]
    learner: str
    metric: Metric
    thin_components: int
    prior_weight: float

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)


def build_groups(preset: Preset, device: str = "auto") -> list[FeatureGroup]:
    """Instantiate a preset's groups. Groups that name the same feature share its extractor."""
    specs: dict[str, ExtractorSpec] = {}

    def get_spec(feature: Feature) -> ExtractorSpec:
        key = feature.model_dump_json(include={"extractor", "file", "parameters"})
        if key not in specs:
            specs[key] = build_extractor_spec(feature, device)
        return specs[key]

    groups = []
    for group in preset.groups:
        features = [preset.resolve_feature(name) for name in group.feature_names]
        features[0] = features[0].model_copy(update={"parameters": features[0].parameters | group.parameters})
        feature_group = _build_group(group, features, [get_spec(feature) for feature in features])
        groups += _split_by_region(feature_group) if group.per_region else [feature_group]

    name_counts: Counter[str] = Counter()
    for index, name in enumerate([group.name for group in groups]):
        name_counts[name] += 1
        if name_counts[name] > 1:
            groups[index] = replace(groups[index], name=f"{name} ({name_counts[name]})")
    return groups


def get_extractor_specs(groups: Sequence[FeatureGroup]) -> list[ExtractorSpec]:
    """Return the distinct extractors that `groups` use."""
    return list({feature.spec.key: feature.spec for group in groups for feature in group.features}.values())


def run_extractors(specs: Sequence[ExtractorSpec], images: Sequence[ImageLike]) -> dict[str, np.ndarray]:
    """Return the descriptors of one batch of images by extractor key. Extractors share each `Crop`."""
    crops = [Crop(image) for image in images]
    descriptors = {}
    for spec in specs:
        rows = descriptors[spec.key] = spec.extractor.describe_batch(crops)
        if rows.shape != (len(crops), spec.width) or not np.isfinite(rows).all():
            raise InputError(
                f"The feature {spec.name} must return {spec.width} finite values for every image. "
                "Fix its extractor or its file."
            )
    return descriptors


def apply_power(values: np.ndarray, power: float) -> np.ndarray:
    """Return ``sign(values) * abs(values) ** power``, for a positive `power`."""
    if power == 1:
        return values
    magnitudes = np.abs(values)
    if power == 0.5:
        np.sqrt(magnitudes, out=magnitudes)
    else:
        with np.errstate(divide="ignore"):  # Three times as fast as `np.power`, which is slow for zeros.
            np.log(magnitudes, out=magnitudes)
        magnitudes *= np.float32(power)
        np.exp(magnitudes, out=magnitudes)
    return np.asarray(np.copysign(magnitudes, values, out=magnitudes))


def assemble_groups(groups: Sequence[FeatureGroup], descriptors: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Return each group's matrix, given the result of `run_extractors`. Each power is computed once."""
    powers = {(feature.spec.key, feature.power) for group in groups for feature in group.features}
    powered_descriptors = {(key, power): apply_power(descriptors[key], power) for key, power in powers}

    def get_columns(feature: GroupFeature) -> np.ndarray:
        matrix = powered_descriptors[feature.spec.key, feature.power]
        selector = feature.column_selector
        return matrix[:, selector] if isinstance(selector, slice) else matrix.take(selector, axis=1)

    return [
        np.concatenate(
            [feature.apply_scaling(get_columns(feature)) for feature in group.features],
            axis=1,
            dtype=np.float32,
        )
        for group in groups
    ]


def find_table_users(specs: Sequence[ExtractorSpec]) -> list[str]:
    """Return the names of the extractors that use the bundled tables, by running each on one crop."""
    image = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    extractor_names = []
    for spec in specs:
        with record_table_accesses() as accesses:
            if not isinstance(spec.extractor, PrecomputedExtractor):
                spec.extractor.describe_batch([Crop(image)])
        if accesses:
            extractor_names.append(spec.name)
    return list(dict.fromkeys(extractor_names))


def build_extractor_spec(feature: Feature, device: str = "auto") -> ExtractorSpec:
    """Instantiate the extractor of a feature that `Preset.resolve_feature` returned."""
    name = str(feature.extractor)
    if feature.file is not None:
        estimator: Any = PrecomputedExtractor(feature.file, name)
    else:
        estimator = create_estimator(get_class("feature", name), feature.parameters, name)
        if device != "auto" and "device" in estimator.get_params():
            estimator.set_params(device=device)
    extractor = estimator if isinstance(estimator, Extractor) else ExtractorAdapter(estimator)
    environment = extractor.get_environment()
    key_fields = [name, extractor.version, estimator.get_params(), environment, _get_plugin_source(estimator)]
    key_fields.append(hashlib.sha256(TABLES_FILE.read_bytes()).hexdigest())  # Users can refit the tables.
    key = hashlib.sha256(json.dumps(key_fields, sort_keys=True, default=repr).encode()).hexdigest()[:24]
    revision = f"{extractor.version} {environment.get('revision', '')}".strip()
    uses_gpu = environment.get("device", "cpu") != "cpu"
    return ExtractorSpec(name, extractor, key, extractor.get_descriptor_length(), revision, uses_gpu)


def _get_plugin_source(estimator: object) -> str:
    """Return a user's module source for the cache key, since an edit may not increment `version`."""
    cls = type(estimator)
    if cls.__module__.startswith("reidfuse."):
        return ""
    try:
        return inspect.getsource(inspect.getmodule(cls) or cls)
    except OSError, TypeError:  # A class defined interactively has no source, so use a unique key.
        return secrets.token_hex()


def _build_group(group: Group, features: list[Feature], specs: list[ExtractorSpec]) -> FeatureGroup:
    name = group.name or "+".join(group.feature_names)
    distance_names = {spec.extractor.native_distance for spec in specs}
    non_vector_distances = distance_names.difference(VECTOR_DISTANCES)
    if non_vector_distances and len(specs) > 1:
        raise InputError(f"{min(non_vector_distances)} cannot be concatenated. Put it in a separate group.")
    learner = NO_LEARNER if non_vector_distances else group.learner
    if learner == NO_LEARNER:
        distance_class = NATIVE_DISTANCES[min(distance_names) if len(distance_names) == 1 else "cosine"]
        metric = create_estimator(distance_class, group.learner_parameters, f"the distance of {name}")
    else:
        estimator = create_estimator(get_class("learner", learner), group.learner_parameters, learner)
        metric = estimator if isinstance(estimator, Metric) else LearnerAdapter(estimator)
    uses_inner_products = metric.comparison is compute_inner_products
    if uses_inner_products and "sphere" in metric.get_params().keys() - group.learner_parameters:
        metric.set_params(sphere=any(spec.extractor.needs_centering for spec in specs))

    group_features = []
    for feature, spec in zip(features, specs, strict=True):
        power, unit_length = feature.power, feature.unit_length
        is_histogram = spec.extractor.native_distance in HISTOGRAM_DISTANCES
        if power is None and unit_length is None and is_histogram and uses_inner_products:
            power, unit_length = 0.5, True
        group_features.append(GroupFeature(spec, power or 1.0, bool(unit_length), feature.scale))
    return FeatureGroup(
        name, tuple(group_features), learner, metric, group.thin_components, group.prior_weight
    )


def _split_by_region(group: FeatureGroup) -> list[FeatureGroup]:
    regions = [feature.spec.extractor.regions() for feature in group.features]
    if any(columns_by_region.keys() != regions[0].keys() for columns_by_region in regions):
        raise InputError(f"The features of {group.name} have different regions. Put them in separate groups.")
    if len(regions[0]) == 1:
        return [group]
    feature_regions = list(zip(group.features, regions, strict=True))
    return [
        replace(
            group,
            name=f"{group.name}/{region}",
            features=tuple(
                replace(feature, columns=columns_by_region[region])
                for feature, columns_by_region in feature_regions
            ),
        )
        for region in regions[0]
    ]
