"""Descriptor extraction through the cache."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data import ImageLike, hash_image
from reidfuse.extractors.base import BATCH_SIZE
from reidfuse.metrics import Descriptors
from reidfuse.pipeline.features.groups import ExtractorSpec, FeatureGroup, get_extractor_specs, run_extractors
from reidfuse.pipeline.runtime.cache import FeatureCache
from reidfuse.pipeline.runtime.resources import require_disk_space
from reidfuse.pipeline.runtime.workspace import Workspace

IMAGES_PER_TASK = 2 * BATCH_SIZE
MIN_PARALLEL_SECONDS, MIN_PARALLEL_IMAGES = 4.0, 1000

HashedImages = list[tuple[str, ImageLike]]


class DescriptorReader:
    """Reads the descriptors of `images` from `feature_cache`, and recomputes an entry that is missing."""

    def __init__(self, images: Sequence[ImageLike], feature_cache: FeatureCache) -> None:
        self.images = images
        self.feature_cache = feature_cache
        self.digests = [hash_image(image) for image in images]

    def read(
        self, spec: ExtractorSpec, rows: Sequence[int], columns: NDArray[np.intp] | None = None
    ) -> np.ndarray:
        """Return the descriptors of the images at `rows`, restricted to `columns` if given."""
        descriptors = np.empty((len(rows), spec.width if columns is None else len(columns)), np.float32)
        for output, row in zip(descriptors, rows, strict=True):
            descriptor = self.feature_cache.read(spec.key, self.digests[row], spec.width)
            if descriptor is None:
                descriptor = run_extractors([spec], [self.images[row]])[spec.key][0]
                self.feature_cache.write(spec.key, self.digests[row], descriptor)
            output[:] = descriptor if columns is None else descriptor[columns]
        return descriptors


class LazyGroupMatrix:
    """A group's descriptor matrix, whose rows are read from the cache when they are indexed."""

    def __init__(self, group: FeatureGroup, reader: DescriptorReader) -> None:
        self.group = group
        self.reader = reader
        self.shape = (len(reader.digests), group.width)

    def __getitem__(self, row_selector: Any) -> np.ndarray:
        rows = np.arange(self.shape[0])[row_selector].tolist()
        matrix = np.empty((len(rows), self.shape[1]), np.float32)
        for start in range(0, len(rows), BATCH_SIZE):  # One batch fits in the CPU cache.
            batch_rows = rows[start : start + BATCH_SIZE]
            feature_blocks = [
                feature.transform(self.reader.read(feature.spec, batch_rows, feature.columns))
                for feature in self.group.features
            ]
            np.concatenate(feature_blocks, axis=1, out=matrix[start : start + BATCH_SIZE])
        return matrix


def extract_group_descriptors(
    groups: Sequence[FeatureGroup],
    images: Sequence[ImageLike],
    cameras: ArrayLike | None,
    workspace: Workspace,
) -> list[Descriptors]:
    """Return each group's descriptors, which are readable while `workspace` is open."""
    reader = extract_to_cache(get_extractor_specs(groups), images, workspace)
    return [Descriptors(LazyGroupMatrix(group, reader), cameras) for group in groups]


def extract_to_cache(
    specs: Sequence[ExtractorSpec], images: Sequence[ImageLike], workspace: Workspace
) -> DescriptorReader:
    """Compute and store each descriptor that is not in the workspace's cache."""
    with workspace, workspace.time_stage("extract"):  # Also limits newly loaded thread pools.
        feature_cache = workspace.feature_cache
        reader = DescriptorReader(images, feature_cache)
        cache_misses: dict[tuple[ExtractorSpec, ...], HashedImages] = {}
        for digest, image in dict(zip(reader.digests, images, strict=True)).items():
            uncached_specs = [spec for spec in specs if not feature_cache.touch_entry(spec.key, digest)]
            for uses_gpu in {spec.uses_gpu for spec in uncached_specs}:
                task_specs = tuple(spec for spec in uncached_specs if spec.uses_gpu == uses_gpu)
                cache_misses.setdefault(task_specs, []).append((digest, image))
        if not cache_misses:
            return reader
        value_count = sum(
            spec.width * len(hashed_images)
            for task_specs, hashed_images in cache_misses.items()
            for spec in task_specs
        )
        if workspace.cache is not False:
            workspace.call_at_exit(feature_cache.trim)
        tasks = [
            (feature_cache, task_specs, hashed_images[start : start + IMAGES_PER_TASK])
            for task_specs, hashed_images in cache_misses.items()
            for start in range(0, len(hashed_images), IMAGES_PER_TASK)
        ]
        with require_disk_space(feature_cache.directory, 4 * value_count):
            if workspace.scheduler is None:
                # Threads share one copy of a network on the GPU, whereas each process would load its own.
                gpu_tasks = [task for task in tasks if task[1][0].uses_gpu]
                list(workspace.map(_extract_and_store, gpu_tasks, "Extracting on the GPU", threads=True))
                tasks = [task for task in tasks if not task[1][0].uses_gpu]
            if tasks and _should_run_serially(*tasks[0][1:], sum(len(task[2]) for task in tasks), workspace):
                for task in tasks:
                    _extract_and_store(*task)
            else:
                list(workspace.map(_extract_and_store, tasks, "Extracting descriptors"))
    return reader


def _should_run_serially(
    specs: Sequence[ExtractorSpec], sample: HashedImages, image_count: int, workspace: Workspace
) -> bool:
    """Time one image, and return whether `image_count` would finish before worker processes start."""
    if workspace.jobs == 1 or workspace.scheduler is not None or image_count >= MIN_PARALLEL_IMAGES:
        return False
    start_time = time.perf_counter()
    run_extractors(specs, [sample[0][1]])
    return (time.perf_counter() - start_time) * image_count < MIN_PARALLEL_SECONDS


def _extract_and_store(
    feature_cache: FeatureCache, specs: Sequence[ExtractorSpec], hashed_images: HashedImages
) -> None:
    for start in range(0, len(hashed_images), BATCH_SIZE):
        digests, images = zip(*hashed_images[start : start + BATCH_SIZE], strict=True)
        for key, rows in run_extractors(specs, images).items():
            for digest, descriptor in zip(digests, rows, strict=True):
                feature_cache.write(key, digest, descriptor)
