"""Export of a dataset's descriptors to one NumPy archive."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from reidfuse.data import Dataset
from reidfuse.pipeline.features.extraction import extract_to_cache
from reidfuse.pipeline.features.groups import ExtractorSpec
from reidfuse.pipeline.features.precomputed import HASHES_KEY
from reidfuse.pipeline.runtime.io import PathLike, write_arrays
from reidfuse.pipeline.runtime.resources import check_memory
from reidfuse.pipeline.runtime.workspace import Workspace


def write_features(
    dataset: Dataset,
    specs: list[ExtractorSpec],
    output_path: PathLike,
    workspace: Workspace,
    embeddings: np.ndarray | None = None,
) -> None:
    """Write paths, hashes, labels, any `embeddings` and one matrix per extractor, loading one at a time."""
    records = dataset.records
    max_width = max((spec.width for spec in specs), default=0)
    check_memory(4 * max_width * len(records), "Writing the descriptors", "Extract fewer images at a time.")

    def iter_arrays() -> Iterator[tuple[str, Any]]:
        yield "paths", [record.name for record in records]
        yield HASHES_KEY, reader.digests
        yield "persons", [record.person or "" for record in records]
        yield "cameras", [record.camera or "" for record in records]
        if any(record.box for record in records):
            yield "boxes", [record.box or (0, 0, 0, 0) for record in records]
        if embeddings is not None:
            yield "embeddings", embeddings
        for spec in specs:
            descriptors = spec.extractor.unpack_rows(reader.read(spec, range(len(records))))
            if isinstance(descriptors, list):
                yield f"{spec.name}_offsets", np.cumsum([0, *map(len, descriptors)])
                descriptors = np.concatenate(descriptors)
            yield spec.name, descriptors
            del descriptors

    with workspace:
        reader = extract_to_cache(specs, records, workspace)
        write_arrays(output_path, iter_arrays())
    array_names = ["embeddings"] * (embeddings is not None) + [spec.name for spec in specs]
    workspace.log_info(f"Wrote {', '.join(array_names)} of {len(records):,} images to {output_path}.")
