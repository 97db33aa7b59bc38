"""The report of an evaluation."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from reidfuse.data.records import get_natural_sort_key
from reidfuse.data.utils.batching import sample_evenly
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.report_configuration import add_configuration, format_value
from reidfuse.pipeline.evaluation.results import Evaluation
from reidfuse.pipeline.evaluation.scoring import NEAREST_COUNT, FoldScores
from reidfuse.pipeline.report.figures import COLORS, GENUINE_COLOR, IMPOSTOR_COLOR, create_figure, plot_cmc
from reidfuse.pipeline.report.page import Page
from reidfuse.pipeline.report.tile_grid import Tile, plot_body_parts, plot_tile_rows

MAX_RANK = 30
MAX_LABELLED_GROUPS = 16
EXAMPLE_PROBE_COUNT = 3
BODY_SAMPLE_COUNT = 12


def write_report(
    output_directory: Path, evaluation: Evaluation, experiment: Experiment, first_fold_scores: FoldScores
) -> None:
    """Write ``report.html`` and ``cmc.png``. The crops and the histograms are those of the first fold."""
    preset, model = evaluation.configuration["preset"], evaluation.configuration["model"]
    system_label = f"Preset {preset['name']}" if model is None else f"Model {format_value(model)}"
    subtitle = f"{system_label}, evaluated in {evaluation.seconds['total']:.0f} s."
    page = Page(f"Re-identification on {evaluation.dataset['name']}", subtitle)
    page.add_text(f"{evaluation.format_headline()} {evaluation.format_rank1_by_person()}")
    page.add_list(experiment.get_shareable_notes())

    page.add_heading("Cumulative match characteristic")
    band_note = " The band spans the best and the worst fold." if len(evaluation.folds) > 1 else ""
    caption = (
        f"The percentage of probes with a match within each rank. Thin lines are single groups.{band_note}"
    )
    page.add_figure(_plot_cmc_range(evaluation), caption, "cmc.png")

    page.add_heading("Accuracy and weight of each group")
    weight_note = " The weights were fitted on held-out training people." * bool(preset["inner_folds"])
    page.add_text(f"Rank k and mAP are in percent.{weight_note}")
    page.add_table(*evaluation.format_table(), label_column_count=2, bold_rows=[len(evaluation.groups)])
    if evaluation.camera_pairs:
        _add_camera_pairs(page, evaluation)
    _add_accept_rates(page, evaluation)

    page.add_heading("Genuine and impostor distances")
    page.add_figure(
        _plot_distributions(first_fold_scores), "First fold. Less overlap gives a lower error rate."
    )
    _add_example_rankings(page, experiment, first_fold_scores)

    page.add_heading("Masks and body parts")
    probe_rows = experiment.folds[0].probes
    sample_rows = probe_rows[sample_evenly(len(probe_rows), BODY_SAMPLE_COUNT)]
    figure = plot_body_parts([experiment.dataset.records[row] for row in sample_rows])
    page.add_figure(figure, "The estimated head, torso halves and legs, which the part-based features use.")

    add_configuration(page, evaluation)
    page.write(output_directory)


def _add_camera_pairs(page: Page, evaluation: Evaluation) -> None:
    cells = {
        (pair["probe_camera"], pair["gallery_camera"]): f"{100 * pair['rank1']:.1f} ({pair['probe_count']:,})"
        for pair in evaluation.camera_pairs
    }
    probe_cameras, gallery_cameras = (
        sorted(set(cameras), key=get_natural_sort_key) for cameras in zip(*cells, strict=True)
    )
    page.add_heading("Accuracy by camera pair")
    page.add_text(
        "Rank 1 in percent if the gallery is restricted to the column's camera. In parentheses is the number "
        "of probes with a true match there, over all folds."
    )
    rows = [
        [probe_camera, *(cells.get((probe_camera, gallery_camera), "") for gallery_camera in gallery_cameras)]
        for probe_camera in probe_cameras
    ]
    page.add_table(["Probe camera", *gallery_cameras], rows)


def _add_accept_rates(page: Page, evaluation: Evaluation) -> None:
    page.add_heading("False and true accepts")
    page.add_text(
        "Rates in percent, at the threshold that gives each false-accept rate on the test images. A search "
        "is a true accept if a true match ranks first and passes the threshold. It is a false accept if, "
        "without the probe's person in the gallery, any image passes. A dash marks too few impostors."
    )
    rows = [
        ["–" if rate is None else f"{100 * rate:.1f}" for rate in rates.values()]
        for rates in evaluation.accept_rates
    ]
    page.add_table(
        ["False accepts", "True accepts of pairs", "True accepts of searches"], rows, label_column_count=0
    )


def _add_example_rankings(page: Page, experiment: Experiment, scores: FoldScores) -> None:
    ranks = scores.fused.ranks
    best_rank_indices = np.flatnonzero(ranks == ranks.min())
    is_pooled = experiment.configuration["pool"] == "tracks"
    unit_description = "tracks, each shown by its first image" if is_pooled else "images"
    caption = f"Each probe and its nearest gallery {unit_description}. True matches have a green frame."
    for title, ranking_indices in (
        ("Best probes", best_rank_indices[sample_evenly(len(best_rank_indices), EXAMPLE_PROBE_COUNT)]),
        ("Worst probes", np.argsort(ranks, kind="stable")[::-1][:EXAMPLE_PROBE_COUNT]),
    ):
        page.add_heading(title)
        figure = plot_tile_rows([build_ranking_tiles(experiment, scores, index) for index in ranking_indices])
        has_distant_match = ranks[ranking_indices].max() > NEAREST_COUNT
        distant_match_note = f" One beyond rank {NEAREST_COUNT} is at the right." if has_distant_match else ""
        page.add_figure(figure, caption + distant_match_note)


def build_ranking_tiles(experiment: Experiment, scores: FoldScores, ranking_index: int) -> list[Tile]:
    """Return a scored probe of the first fold, its nearest gallery images, and its first true match."""
    records, scoring_set = experiment.dataset.records, experiment.scoring_sets[0]
    probe_index, rank = np.flatnonzero(scores.has_match)[ranking_index], scores.fused.ranks[ranking_index]
    probe = records[scoring_set.probes.first_rows[probe_index]]
    match_index = scores.match_indices[probe_index]
    gallery_indices = [index for index in scores.nearest_indices[probe_index] if index >= 0]
    if match_index not in gallery_indices:
        gallery_indices.append(match_index)
    tiles = [Tile(probe, f"{probe.person}\nprobe")]
    for index in gallery_indices:
        record = records[scoring_set.gallery.first_rows[index]]
        caption = f"{record.person}\nrank {rank}" if index == match_index else str(record.person)
        tiles.append(Tile(record, caption, record.person == probe.person))
    return tiles


def _plot_cmc_range(evaluation: Evaluation) -> Figure:
    curves = {"fused": evaluation.cmc}
    if evaluation.reranked is not None:
        curves["fused, re-ranked"] = evaluation.reranked["cmc"]
    groups = sorted(evaluation.groups, key=lambda group: -group["rank1"])
    figure = plot_cmc(
        curves,
        MAX_RANK,
        thin_curves=[(group["name"], group["cmc"]) for group in groups[:MAX_LABELLED_GROUPS]],
        gray_curves=[group["cmc"] for group in groups[MAX_LABELLED_GROUPS:]],
        gray_label="other groups",
        legend_outside=True,
    )
    rank_indices = np.arange(min(MAX_RANK, len(evaluation.cmc)))
    fold_curves = 100 * np.array(
        [np.take(fold["cmc"], rank_indices, mode="clip") for fold in evaluation.folds]
    )
    cmc_bounds = fold_curves.min(axis=0), fold_curves.max(axis=0)
    figure.axes[0].fill_between(rank_indices + 1, *cmc_bounds, color=COLORS[0], alpha=0.18, linewidth=0)
    return figure


def _plot_distributions(scores: FoldScores) -> Figure:
    figure, axes = create_figure(height=3)
    samples = scores.genuine_scores, scores.impostor_scores
    bin_edges = np.histogram_bin_edges(np.concatenate(samples), 50)
    for label, distances, color in zip(
        ("genuine", "impostor"), samples, (GENUINE_COLOR, IMPOSTOR_COLOR), strict=True
    ):
        if len(distances):
            axes.hist(distances, bin_edges, density=True, color=color, alpha=0.6, label=label)
    axes.set(xlabel="Fused distance", ylabel="Density")
    axes.legend()
    return figure
