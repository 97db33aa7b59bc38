"""The overlaid CMC curves and the HTML report of a comparison."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from reidfuse.data.utils.files import write_bytes
from reidfuse.pipeline.comparison.results import Comparison, format_cells
from reidfuse.pipeline.comparison.runs import Run
from reidfuse.pipeline.evaluation.results import COLUMNS, format_measures
from reidfuse.pipeline.report.figures import create_figure, draw_cmc, get_line_style, render_figure
from reidfuse.pipeline.report.labels import format_legend_label
from reidfuse.pipeline.report.page import Page

MAX_RANK = 30
MAX_PANEL_COLUMNS = 2
PANEL_WIDTH, PANEL_HEIGHT = 4.8, 3.8


def write_report(output_directory: Path, comparison: Comparison, runs: Sequence[Run]) -> None:
    """Write ``cmc.svg``, ``cmc.pdf`` and ``report.html``."""
    figure = plot_comparison(comparison, runs)
    for file_format in "svg", "pdf":
        write_bytes(output_directory / f"cmc.{file_format}", render_figure(figure, file_format))
    page = Page("Comparison of evaluation runs", ", ".join(comparison.datasets))
    page.add_list(comparison.format_notes())
    page.add_heading("Cumulative match characteristic")
    page.add_figure(figure, "The percentage of probes with a match within each rank, as the mean over folds.")
    for dataset in comparison.datasets:
        page.add_heading(dataset)
        table_rows = []
        for row in comparison.rows:
            if row["dataset"] == dataset:
                cells = dict(zip(COLUMNS, format_measures(row), strict=True))
                cells["Rank 1"], _, cells["mAP"], p_value = format_cells(row)
                table_rows.append([row["method"], str(row["fold_count"]), *cells.values(), p_value])
        page.add_table(["Method", "Folds", *COLUMNS, "p"], table_rows)
    page.write(output_directory)


def plot_comparison(comparison: Comparison, runs: Sequence[Run]) -> Figure:
    """Draw one panel for each dataset. A method has the same line style in all of them."""
    datasets, methods = comparison.datasets, comparison.methods
    column_count = min(len(datasets), MAX_PANEL_COLUMNS)
    row_count = -(-len(datasets) // column_count)
    figure, _ = create_figure(PANEL_WIDTH * column_count, PANEL_HEIGHT * row_count, column_count, row_count)
    for axes in figure.axes[len(datasets) :]:
        axes.remove()
    for axes, dataset in zip(figure.axes, datasets, strict=True):
        curves = [
            (
                f"{run.method} ({100 * run.results.rank1:.1f})",
                run.results.cmc,
                get_line_style(methods.index(run.method)),
            )
            for run in runs
            if run.dataset == dataset
        ]
        draw_cmc(axes, curves, MAX_RANK)
        axes.set_title(format_legend_label(dataset), fontsize=11)
    return figure
