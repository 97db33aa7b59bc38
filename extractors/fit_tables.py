"""Refit the bundled tables: ``python -m reidfuse.extractors.fit_tables MARKET``.

The tables are the average person mask and the bin edges of `LabHistogram`, `MR8` and `ELF`. Only
Market-1501's training crops are read, without labels. The averaged masks come from `estimate_foreground`.
"""

import argparse
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reidfuse.data import ImageLike
from reidfuse.data.utils.files import write_bytes
from reidfuse.extractors._utils.color_spaces import convert_to_lab
from reidfuse.extractors.body.segmentation import SpatialPrior, estimate_foreground
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.histogram import elf, lab, mr8
from reidfuse.extractors.tables import TABLES_FILE

N_CROPS = 3000
PIXELS_PER_CROP = 200
MIN_RELATIVE_GAP = 1e-6
HALF_WIDTHS = {0: 3, 5: 7, 16: 8, 26: 15, 64: 15, 96: 12, 120: 9, 127: 2}
"""An upright person's half-width in pixels, by row index. Its interpolation is the segmentation prior."""

CHANNEL_SPECS: dict[str, tuple[Callable[[Crop], NDArray[np.float32]], int]] = {
    "lab": (convert_to_lab, lab.N_BINS),
    "mr8": (mr8.compute_mr8_channels, mr8.N_BINS),
    "elf": (elf.compute_elf_channels, elf.N_BINS),
}


def fit_tables(images: Sequence[ImageLike], seed: int = 0) -> dict[str, Any]:
    """Return the arrays of the tables file, fitted on crops of pedestrians."""
    rng = np.random.default_rng(seed)
    prior = SpatialPrior(_build_silhouette())
    mask_sum = np.zeros((HEIGHT, WIDTH))
    pixel_samples: dict[str, list[np.ndarray]] = {feature: [] for feature in CHANNEL_SPECS}
    for crop in map(Crop, images):
        mask_sum += estimate_foreground(crop.derive(convert_to_lab), prior)
        rows, columns = rng.integers((HEIGHT, WIDTH), size=(PIXELS_PER_CROP, 2)).T
        for feature, (compute_channels, _) in CHANNEL_SPECS.items():
            pixel_samples[feature].append(compute_channels(crop)[:, rows, columns])

    # Symmetrize the mask, as both orientations of a person are equally probable.
    average_mask = (mask_sum + mask_sum[:, ::-1]) / (2 * len(images))
    tables: dict[str, Any] = {"average_mask": average_mask.astype(np.float16)}
    for feature, (_, n_bins) in CHANNEL_SPECS.items():
        tables[f"{feature}_edges"] = compute_quantile_edges(np.hstack(pixel_samples[feature]), n_bins)
    return tables


def compute_quantile_edges(samples: np.ndarray, n_bins: int) -> NDArray[np.float32]:
    """Return strictly increasing edges that divide each row of `samples` into `n_bins` quantile bins."""
    edges = np.quantile(samples, np.arange(1, n_bins) / n_bins, axis=1).T.astype(np.float32, order="C")
    for edge_index in range(1, n_bins - 1):
        lower_edges = edges[:, edge_index - 1]
        edges[:, edge_index] = np.maximum(
            edges[:, edge_index], lower_edges + MIN_RELATIVE_GAP * np.maximum(np.abs(lower_edges), 1)
        )
    return edges


def _build_silhouette() -> NDArray[np.float32]:
    half_widths = np.interp(np.arange(HEIGHT), list(HALF_WIDTHS), list(HALF_WIDTHS.values()))
    signed_distances = np.abs(np.arange(WIDTH) - (WIDTH - 1) / 2) - half_widths[:, None]
    return (1 / (1 + np.exp(signed_distances / 3))).astype(np.float32)


def main(arguments: Sequence[str] | None = None) -> None:
    """Fit the tables on a seeded sample of Market-1501's training crops and write them."""
    parser = argparse.ArgumentParser("python -m reidfuse.extractors.fit_tables", description=main.__doc__)
    parser.add_argument("market", type=Path, help="the directory that contains bounding_box_train")
    parser.add_argument("--out", type=Path, default=TABLES_FILE, help="default: the bundled file")
    options = parser.parse_args(arguments)

    training_directory = options.market / "bounding_box_train"
    paths = sorted(training_directory.glob("[!.]*.jpg"))
    if not paths:
        parser.error(
            f"{training_directory}: no .jpg files. Pass the directory that contains bounding_box_train."
        )
    sampled_paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:N_CROPS]]
    buffer = BytesIO()
    try:
        np.savez_compressed(buffer, **fit_tables(sampled_paths))
        write_bytes(options.out, buffer.getvalue())
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(f"Wrote {options.out} from {len(sampled_paths)} crops. Refit existing models.")


if __name__ == "__main__":
    main()
