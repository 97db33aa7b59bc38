"""The common figure style, and the CMC plot."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from reidfuse.pipeline.report.labels import find_fallback_families, format_legend_label

# Okabe and Ito's palette, which remains distinguishable with color vision deficiency.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7f5fbf", "#8c6d31")
GENUINE_COLOR, IMPOSTOR_COLOR, GRAY_COLOR = "#009e73", "#d55e00", "#b8bec8"
LINE_STYLES = ("-", "--", ":", "-.")
DPI = 150

Curve = Sequence[float]
StyledCurve = tuple[str, Curve, Mapping[str, Any]]
"""A name, the CMC as fractions, and the keyword arguments of `Axes.plot`."""


def create_figure(
    width: float = 7, height: float = 4.2, column_count: int = 1, row_count: int = 1
) -> tuple[Figure, Any]:
    """Return a figure and its axes, or its array of axes. It uses no GUI backend and no global state."""
    figure = Figure((width, height), layout="constrained")
    panels = figure.subplots(row_count, column_count)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e6e9ee")
        axes.set_axisbelow(True)
    return figure, panels


def render_figure(figure: Figure, file_format: str = "png") -> bytes:
    """Return `figure` encoded in `file_format`."""
    buffer = BytesIO()
    for text in figure.findobj(Text):
        text.set_fontfamily([*text.get_fontfamily(), *find_fallback_families(text.get_text())])
    with rc_context({"pdf.fonttype": 42}):  # TrueType: many publishers reject the default Type 3 fonts.
        figure.savefig(buffer, format=file_format, dpi=DPI)
    return buffer.getvalue()


def plot_cmc(
    curves: Mapping[str, Curve],
    max_rank: int = 30,
    *,
    thin_curves: Sequence[tuple[str, Curve]] = (),
    gray_curves: Sequence[Curve] = (),
    gray_label: str = "",
    legend_outside: bool = False,
) -> Figure:
    """Plot the named `curves` over the named `thin_curves`, and the `gray_curves` with one legend entry."""
    figure, axes = create_figure(9 if legend_outside else 7)
    styled_curves: list[StyledCurve] = []
    for index, (name, curve) in enumerate([*curves.items(), *thin_curves]):
        style_overrides = {} if index < len(curves) else {"linewidth": 1, "zorder": 1.8}
        styled_curves.append((name, curve, get_line_style(index) | style_overrides))
    gray_style = {"color": GRAY_COLOR, "linewidth": 0.8, "zorder": 1.6}
    styled_curves += [
        ("" if index else gray_label, curve, gray_style) for index, curve in enumerate(gray_curves)
    ]
    draw_cmc(axes, styled_curves, max_rank, legend_outside)
    return figure


def get_line_style(index: int) -> dict[str, Any]:
    """Return the color and dash pattern of the curve at `index`."""
    pattern_index, color_index = divmod(index, len(COLORS))
    return {
        "color": COLORS[color_index],
        "linestyle": LINE_STYLES[pattern_index % len(LINE_STYLES)],
        "linewidth": 1.8,
    }


def draw_cmc(axes: Axes, curves: Sequence[StyledCurve], max_rank: int, legend_outside: bool = False) -> None:
    """Draw `curves` up to `max_rank`, and a legend of those whose name is not empty."""
    lines, labels = [], []
    for name, curve, style in curves:
        percentages = 100 * np.asarray(curve[:max_rank])
        (line,) = axes.plot(np.arange(1, len(percentages) + 1), percentages, **style)
        if name:
            lines.append(line)
            labels.append(format_legend_label(name))
    axes.set(xlabel="Rank", ylabel="Probes matched (%)", ylim=(0, 101))
    axes.margins(x=0)
    last_rank = max(len(curve[:max_rank]) for _, curve, _ in curves)
    ticks = MaxNLocator(integer=True, steps=[1, 2, 5, 10]).tick_values(0, last_rank)
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= last_rank)])
    # Explicit handles, because the automatic legend omits a label that starts with an underscore.
    if legend_outside:
        axes.legend(lines, labels, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    else:
        axes.legend(lines, labels, fontsize=9, loc="lower right")
