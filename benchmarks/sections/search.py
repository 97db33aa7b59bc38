"""`Matcher.search` in a projected gallery, which is repeated with noise to each size."""

from dataclasses import replace

import numpy as np
from measure import MemoryMonitor
from timing import Row, make_baseline, make_scaling_row, time_functions

from reidfuse.data import draw_people, read_images
from reidfuse.metrics import Descriptors
from reidfuse.pipeline import Matcher, Workspace
from reidfuse.pipeline.matching.encoding import encode_images

GALLERY_SIZES, LARGE_GALLERY_SIZE = (10_000, 20_000), 200_000
PROBE_COUNT, SYNTHETIC_PERSON_COUNT, RELATIVE_NOISE = 16, 200, 0.05
MAX_TIME_RATIO, MAX_PEAK_BYTES = 11, 6e9


def generate_rows(inputs):
    matcher, probes = build_matcher(inputs.options)
    original_index, seconds = matcher.index_, {}
    dimension = sum(X.width for X in original_index.encodings.values())

    def search_with_numpy(probes):
        encodings = encode_images(matcher.model_, probes, None, matcher.workspace)
        similarities = sum(
            encodings[group_index].values @ X.values.T for group_index, X in matcher.index_.encodings.items()
        )
        return np.argpartition(similarities, 10, axis=1)

    reference = make_baseline("probe extraction, then only NumPy products and argpartition")
    for gallery_size in GALLERY_SIZES + (LARGE_GALLERY_SIZE,) * inputs.options.large:
        matcher.index_ = tile_gallery(original_index, gallery_size)
        for batch in probes[:1], probes:
            with MemoryMonitor() as memory:
                search_seconds, reference_seconds = time_functions(
                    matcher.search, search_with_numpy, arguments=[batch]
                )
            seconds[gallery_size, len(batch)] = search_seconds
            job = f"{len(batch)} in {gallery_size:,} entries of {dimension:,} dimensions"
            note = f"peak {memory.peak_bytes / 1e9:.2f} GB"
            if gallery_size == LARGE_GALLERY_SIZE:
                small_seconds = seconds[LARGE_GALLERY_SIZE // 10, len(batch)]
                is_within_limits = (
                    search_seconds <= MAX_TIME_RATIO * small_seconds and memory.peak_bytes < MAX_PEAK_BYTES
                )
                status = "within" if is_within_limits else "OVER"
                limit_note = f"{status} {MAX_TIME_RATIO} times and {MAX_PEAK_BYTES / 1e9:.0f} GB"
                yield make_scaling_row(job, small_seconds, search_seconds, f"{note}; {limit_note}")
            else:
                yield Row(job, search_seconds, reference_seconds, reference, note)


def build_matcher(options):
    """Return a matcher with an indexed gallery, and the probe images."""
    workspace = Workspace(jobs=1, cache=False)
    images, persons, cameras = draw_people(min(SYNTHETIC_PERSON_COUNT, options.people))
    if options.model:
        matcher = Matcher.load(options.model, workspace)
    else:
        matcher = Matcher(workspace=workspace).fit(images, persons, cameras)
    if options.gallery:
        dataset = read_images([options.gallery])
        images, persons, cameras = dataset.records, dataset.persons, dataset.cameras
        matcher.workspace = Workspace()  # Use all cores and the cache to index a real gallery.
    matcher.index(images, persons, cameras).workspace = workspace
    return matcher, list(images[:PROBE_COUNT])


def tile_gallery(gallery, gallery_size):
    rng = np.random.default_rng(0)
    rows = np.arange(gallery_size) % len(gallery)
    encodings = {}
    for group_index, X in gallery.encodings.items():
        tiled_matrix = X.values[rows]
        noise_scale = RELATIVE_NOISE * X.values.std(axis=0)
        for block in np.array_split(tiled_matrix, 100):
            block += noise_scale * (rng.random(block.shape, np.float32) - 0.5)
        encodings[group_index] = Descriptors(tiled_matrix, None if X.cameras is None else X.cameras[rows])
    return replace(
        gallery,
        paths=[None] * gallery_size,
        persons=[gallery.persons[row] for row in rows],
        encodings=encodings,
    )
