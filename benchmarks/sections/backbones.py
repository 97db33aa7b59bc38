"""Each backbone against a float32 transformers loop at the same input sizes, with the rank-1 of both."""

import time

import numpy as np
import torch
import transformers
from timing import Reference, Row

from reidfuse.extractors import Crop, DINOv2, SigLIP2
from reidfuse.extractors.base import BATCH_SIZE
from reidfuse.extractors.deep import _checkpoints
from reidfuse.extractors.deep._pooling import normalize_vectors, pool_stripes
from reidfuse.metrics.learners.camera_lda import CameraLDA
from reidfuse.pipeline import Group, load_preset
from reidfuse.pipeline.features.groups import build_groups, get_extractor_specs, run_extractors

PERSON_COUNT = 160


def generate_rows(inputs):
    torch.set_num_threads(1)
    yield measure_preset(inputs.read_images(3 * BATCH_SIZE))
    crops = [Crop(image) for image in inputs.read_images(2 * PERSON_COUNT)]
    for name, extractor in ("dinov2", DINOv2(device="cpu")), ("siglip2", SigLIP2(device="cpu")):
        network = getattr(transformers, extractor.architecture).from_pretrained(
            _checkpoints.resolve_checkpoint(extractor.model), dtype=torch.float32
        )
        extractor.transform(crops[:1])  # Exclude model loading from both timings.
        extract_reference(extractor, network, crops[0])
        descriptors, reference_descriptors, seconds = [], [], np.zeros(2)
        for start in range(0, len(crops), BATCH_SIZE):
            batch, start_time = crops[start : start + BATCH_SIZE], time.process_time()
            descriptors.extend(extractor.transform(batch))
            split_time = time.process_time()
            reference_descriptors.extend(extract_reference(extractor, network, crop) for crop in batch)
            seconds += split_time - start_time, time.process_time() - split_time
        job = f"{name} in {extractor.get_environment()['precision']}, {len(crops)} crops"
        rank1, reference_rank1 = (compute_rank1(np.array(X)) for X in (descriptors, reference_descriptors))
        note = f"rank-1 {rank1:.1f} % against {reference_rank1:.1f} %"
        yield Row(job, *seconds, Reference("transformers in float32, batch size 1"), note)


def measure_preset(images):
    """Compare the extraction time of `deep` with that of `fast`'s features and `DINOv2`'s default grids."""
    reference_preset = load_preset("fast")
    reference_preset.groups.append(Group(feature="dinov2"))
    spec_lists = [
        get_extractor_specs(build_groups(preset, "cpu")) for preset in (load_preset("deep"), reference_preset)
    ]
    seconds = np.zeros(2)
    for specs in spec_lists:
        run_extractors(specs, images[:1])  # Exclude model loading from both timings.
    for start in range(0, len(images), BATCH_SIZE):
        for index, specs in enumerate(spec_lists):
            start_time = time.process_time()
            run_extractors(specs, images[start : start + BATCH_SIZE])
            seconds[index] += time.process_time() - start_time
    return Row(f"deep, {len(images)} crops", *seconds, Reference("fast and dinov2 with two grids"))


def extract_reference(extractor, network, crop):
    """Run the full network on one image, then apply the extractor's pooling."""
    options = {"interpolate_pos_encoding": True} if isinstance(extractor, SigLIP2) else {}
    patch_size, blocks, pooled_features = network.config.patch_size, extractor._get_blocks(network), 0
    for grid_index, (row_count, column_count) in enumerate(extractor.grids):
        pixels = torch.from_numpy(
            extractor._preprocess_crop(crop, row_count * patch_size, column_count * patch_size)
        ).permute(2, 0, 1)
        with torch.inference_mode():
            inputs = (pixels.flip(2) if grid_index % 2 else pixels)[None]
            hidden_states = network(inputs, output_hidden_states=True, **options).hidden_states
            tokens = torch.stack(
                [hidden_states[layer][0, -row_count * column_count :] for layer in extractor.layers]
            )
            gains = torch.stack([blocks[layer - 1][1] for layer in extractor.layers])
            tokens = (tokens - tokens.mean(dim=2, keepdim=True)) * gains[:, None]
        grid = tokens.numpy().reshape(len(tokens), row_count, column_count, -1)
        pooled_features += pool_stripes(grid, extractor.n_stripes, extractor.masked)
    return normalize_vectors(normalize_vectors(pooled_features.reshape(extractor.n_stripes, -1)).ravel())


def compute_rank1(descriptors):
    """Return the mean rank-1 over 20 splits and both directions. Rows 2i and 2i + 1 show person i."""
    descriptors_a, descriptors_b = descriptors[::2], descriptors[1::2]
    is_correct = []
    for seed in range(20):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(descriptors_a)), 2)
        cameras = np.repeat(["a", "b"], len(train))
        metric = CameraLDA().fit(
            np.r_[descriptors_a[train], descriptors_b[train]], np.r_[train, train], cameras
        )
        distances = metric.pairwise(
            descriptors_a[test], descriptors_b[test], ["a"] * len(test), ["b"] * len(test)
        )
        is_correct += [distances.argmin(axis=axis) == np.arange(len(test)) for axis in (0, 1)]
    return 100 * np.mean(is_correct)
