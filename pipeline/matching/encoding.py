"""Conversion of images to encodings."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from reidfuse.data import ImageLike, hash_image
from reidfuse.extractors.base import BATCH_SIZE
from reidfuse.metrics import Descriptors
from reidfuse.pipeline.features.extraction import extract_to_cache
from reidfuse.pipeline.features.groups import assemble_groups, get_extractor_specs, run_extractors
from reidfuse.pipeline.matching.model import Encodings, FittedModel
from reidfuse.pipeline.runtime.resources import check_memory
from reidfuse.pipeline.runtime.workspace import Workspace

BLOCK_SIZE = 128
MIN_CACHED_IMAGES = 64


def encode_images(
    model: FittedModel,
    images: Sequence[ImageLike],
    cameras: ArrayLike | None,
    workspace: Workspace,
    *,
    always_cache: bool = False,
) -> Encodings:
    """Extract the descriptors of `images` and encode them with `model`.

    Fewer than `MIN_CACHED_IMAGES` images are processed in memory, unless `always_cache` is set. Encoding a
    gallery costs more than searching it, so the encodings of a model with a `fingerprint` are cached too.
    """
    cameras = None if cameras is None else model.resolve_cameras(cameras)
    if not len(images):
        return {index: X[:0].with_cameras(cameras) for index, X in model.zero_encodings.items()}
    if len(images) < MIN_CACHED_IMAGES and not always_cache:
        return _encode_in_memory(model, images, cameras)
    specs = get_extractor_specs(model.groups)
    camera_labels = np.full(len(images), "") if cameras is None else cameras
    widths = {index: X.width for index, X in model.zero_encodings.items()}
    check_memory(4 * sum(widths.values()) * len(images), f"Encoding {len(images):,} images")
    matrices = {index: np.empty((len(images), width), np.float32) for index, width in widths.items()}
    use_cache = model.fingerprint is not None and workspace.cache is not False

    def read_row(row: int) -> bool:
        cached_row = workspace.feature_cache.read(model_key, image_keys[row], sum(widths.values()))
        if cached_row is None:
            return False
        workspace.feature_cache.touch_entry(model_key, image_keys[row])
        for matrix in matrices.values():
            matrix[row], cached_row = cached_row[: matrix.shape[1]], cached_row[matrix.shape[1] :]
        return True

    def encode_block(block: slice) -> None:
        rows = missing_rows[block]
        descriptors = {spec.key: reader.read(spec, range(len(missing_rows))[block]) for spec in specs}
        for index, X in _encode_descriptors(model, descriptors, camera_labels[rows]).items():
            matrices[index][rows] = X.values
        for row in rows if use_cache else ():
            encoded_row = np.concatenate([matrix[row] for matrix in matrices.values()])
            workspace.feature_cache.write(model_key, image_keys[row], encoded_row)

    with workspace:
        missing_rows = list(range(len(images)))
        if use_cache:
            # The zero encodings make the key depend on the learners' code.
            zero_bytes = [X.values.tobytes() for X in model.zero_encodings.values()]
            model_key = _hash_key(model.fingerprint, *zero_bytes, *(spec.key for spec in specs))
            # `FeatureCache.remove_images` finds an entry by the digest at the start of its key.
            image_camera_pairs = zip(images, camera_labels.tolist(), strict=True)
            image_keys = [f"{hash_image(image)}-{_hash_key(camera)}" for image, camera in image_camera_pairs]
            if missing_rows := [row for row in missing_rows if not read_row(row)]:
                workspace.call_at_exit(workspace.feature_cache.trim)
        reader = extract_to_cache(specs, [images[row] for row in missing_rows], workspace)
        tasks = [(slice(start, start + BLOCK_SIZE),) for start in range(0, len(missing_rows), BLOCK_SIZE)]
        list(workspace.map(encode_block, tasks, "Encoding images", threads=True))
    return {index: Descriptors(matrix, cameras) for index, matrix in matrices.items()}


def _encode_in_memory(
    model: FittedModel, images: Sequence[ImageLike], cameras: ArrayLike | None
) -> Encodings:
    """Encode without the cache, so nothing is hashed or written, and no worker is started."""
    specs, starts = get_extractor_specs(model.groups), range(0, len(images), BATCH_SIZE)
    batches = [run_extractors(specs, images[start : start + BATCH_SIZE]) for start in starts]
    descriptors = {spec.key: np.concatenate([batch[spec.key] for batch in batches]) for spec in specs}
    return _encode_descriptors(model, descriptors, cameras)


def _encode_descriptors(
    model: FittedModel, descriptors: dict[str, np.ndarray], cameras: ArrayLike | None
) -> Encodings:
    """Encode descriptors in the form that `run_extractors` returns."""
    encodings = model.encode([Descriptors(X, cameras) for X in assemble_groups(model.groups, descriptors)])
    return {
        group_index: Descriptors(np.ascontiguousarray(X.values, np.float32), cameras)
        for group_index, X in encodings.items()
    }


def _hash_key(*key_fields: object) -> str:
    return hashlib.sha256(repr(key_fields).encode()).hexdigest()[:32]
