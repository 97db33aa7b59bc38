"""Rows of crops: ranked matches, and masks and parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from reidfuse.data import ImageLike
from reidfuse.extractors import Crop
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, WIDTH
from reidfuse.pipeline.report.figures import COLORS, GENUINE_COLOR
from reidfuse.pipeline.report.labels import escape_label, wrap_label

TILE_GAP, LINE_HEIGHT = 14, 11
PIXELS_PER_INCH = 85


@dataclass(frozen=True, eq=False)
class Tile:
    """A crop with its caption, and a green frame if `has_frame` is set."""

    image: ImageLike
    caption: str = ""
    has_frame: bool = False


def plot_tile_rows(rows: Sequence[Sequence[Tile]], first_column_gap: int = 2 * TILE_GAP) -> Figure:
    """Draw rows of tiles, with `first_column_gap` pixels after the first of each row."""
    captions = {tile: _wrap_caption(tile.caption) for row in rows for tile in row}
    row_gap = TILE_GAP + LINE_HEIGHT * max(map(len, captions.values()))
    width = max(map(len, rows)) * (WIDTH + TILE_GAP) + first_column_gap
    height = len(rows) * (HEIGHT + row_gap)
    figure = Figure((width / PIXELS_PER_INCH, height / PIXELS_PER_INCH))
    axes = figure.add_axes((0, 0, 1, 1))
    for row_index, row in enumerate(rows):
        top = row_index * (HEIGHT + row_gap) + 3
        for column, tile in enumerate(row):
            left = column * (WIDTH + TILE_GAP) + TILE_GAP // 2 + (first_column_gap if column else 0)
            axes.imshow(Crop(tile.image).rgb, extent=(left, left + WIDTH, top + HEIGHT, top))
            if tile.has_frame:
                axes.add_patch(
                    Rectangle((left, top), WIDTH, HEIGHT, fill=False, color=GENUINE_COLOR, linewidth=3)
                )
            axes.text(
                left + WIDTH / 2,
                top + HEIGHT + 4,
                escape_label("\n".join(captions[tile])),
                ha="center",
                va="top",
                fontsize=7.5,
            )
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def plot_body_parts(images: Sequence[ImageLike]) -> Figure:
    """Draw crops and, under each, its body parts in color over a faded background."""
    crops = [Crop(image) for image in images]
    return plot_tile_rows(
        [[Tile(crop.rgb) for crop in crops], [Tile(_colorize_parts(crop)) for crop in crops]], 0
    )


def _colorize_parts(crop: Crop) -> np.ndarray:
    gray_image = crop.rgb.mean(axis=2, keepdims=True) / 255
    colored_image = np.repeat(0.8 + 0.2 * gray_image, 3, axis=2)
    for part_mask, color in zip(crop.derive(find_body).parts.values(), COLORS, strict=False):
        colored_image[part_mask] = 0.65 * np.array(to_rgb(color)) + 0.35 * gray_image[part_mask]
    return colored_image.clip(0, 1)


def _wrap_caption(caption: str) -> list[str]:
    return [line for label in caption.split("\n") for line in wrap_label(label)]
