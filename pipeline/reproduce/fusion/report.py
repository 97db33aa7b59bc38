"""The report that compares a run of the fusion paper's experiments with the published results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from reidfuse.pipeline.evaluation.results import COLUMNS, format_measures
from reidfuse.pipeline.report.figures import plot_cmc
from reidfuse.pipeline.report.page import Page
from reidfuse.pipeline.reproduce.fusion import claims, figures
from reidfuse.pipeline.reproduce.fusion.claims import Row
from reidfuse.pipeline.runtime.io import PathLike

PLOTTED_FEATURES = BLOB_FEATURE, HISTOGRAM_FEATURE = "mscr", "whsv/torso"
MAX_RANK = 50


def write_report(
    output_directory: PathLike,
    results: Mapping[str, Any],
    notes: Sequence[str],
    scores: Mapping[str, figures.Scores],
) -> None:
    """Write ``report.html`` and the figures, given the training scores of the `PLOTTED_FEATURES`."""
    rows = {row["name"]: row for row in results["rows"]}
    page = Page(
        "Score-level fusion, reproduced",
        "Eisenbach et al., Evaluation of Multi Feature Fusion at Score-Level for Appearance-based Person "
        "Re-Identification, IJCNN 2015. Figures are numbered as there.",
    )
    page.add_list(notes)
    _add_published_comparison(page, results, rows)
    _add_score_figures(page, scores)
    _add_grid(page, rows, results["features"])
    _add_learned_systems(page, rows)
    page.add_heading("Single features with native distances")
    page.add_table(
        ["Feature", *COLUMNS], [[row["name"], *format_measures(row)] for row in results["features"]]
    )
    page.write(output_directory)


def _add_published_comparison(page: Page, results: Mapping[str, Any], rows: Mapping[str, Row]) -> None:
    page.add_heading("Comparison with the published results")
    best_row, fold_count = rows[results["best_cell"]], results["configuration"]["folds"]
    page.add_text(
        f"Of the 64 cells on native distances, {best_row['name']} has the highest nAUC, "
        f"{best_row['nauc']:.3f}. "
        f"Figures are means over {fold_count} fold(s), and ± is the standard deviation over folds. "
        "The published results are comparable only on VIPeR, with the splits of Farenzena et al."
    )
    table_rows = []
    for name, (published_nauc, published_rank) in claims.PUBLISHED_RESULTS.items():
        row, rank1 = rows[name], f"{100 * rows[name]['rank1']:.1f}"
        rank_cell = f"{row['expected_rank']:.1f} ({row['rank_deviation']:.1f})"
        table_rows.append(
            [
                name,
                rank1,
                _format_nauc(row),
                f"{published_nauc:.3f}",
                rank_cell,
                published_rank or "not given",
            ]
        )
    page.add_table(["System", "Rank 1", "nAUC", "Published", "Expected rank (SD)", "Published"], table_rows)

    page.add_heading("The paper's claims")
    page.add_text("An nAUC difference within its standard deviation over folds counts as unclear.")
    table_rows = []
    for claim in results["claims"]:
        systems = f"{claim['system']} against {claim['rival']}"
        positive_folds = f"{claim['folds_won']}/{fold_count}"
        difference = f"{claim['lead']:+.4f}\xa0±\xa0{claim['spread']:.4f}"
        table_rows.append([claim["claim"], claim["verdict"], systems, difference, positive_folds])
    page.add_table(
        ["Claim", "Verdict", "Compared", "Difference", "Positive folds"], table_rows, label_column_count=3
    )


def _add_score_figures(page: Page, scores: Mapping[str, figures.Scores]) -> None:
    page.add_heading("Scores of the first fold's training pairs")
    caption = "Figure 3. Distances between images of one person (genuine) and of two (impostor)."
    page.add_figure(figures.plot_overlap(scores[BLOB_FEATURE], BLOB_FEATURE), caption, "figure-3-overlap.png")
    caption = "Figure 4. The logistic normalizer fits a line to the log ratio of the reliable densities."
    page.add_figure(
        figures.plot_logistic(scores[HISTOGRAM_FEATURE], HISTOGRAM_FEATURE), caption, "figure-4-logistic.png"
    )
    caption = "Figure 5. PROPER projects two features at the angle at which the shaded errors are least."
    page.add_figure(figures.plot_projection(scores), caption, "figure-5-projection.png")


def _add_grid(page: Page, rows: Mapping[str, Row], features: Sequence[Row]) -> None:
    page.add_heading("Normalizers and weightings")
    nauc_matrix = np.reshape([rows[name]["nauc"] for name in claims.CELLS], (len(claims.NORMALIZERS), -1))
    caption = f"Each normalizer with each weighting, on the native distances of {len(features)} features."
    page.add_figure(
        figures.plot_grid(nauc_matrix, claims.NORMALIZERS, claims.WEIGHTINGS), caption, "grid.png"
    )
    curves = _get_curves(rows[f"{name}+proper"] for name in claims.NORMALIZERS)
    figure = plot_cmc(
        curves,
        MAX_RANK,
        gray_curves=[row["cmc"] for row in features],
        gray_label="each feature",
        legend_outside=True,
    )
    page.add_figure(figure, "Figure 8a. Each normalizer with PROPER (nAUC).", "figure-8a-normalizers.png")
    figure = plot_cmc(_get_curves(rows[f"likelihood-ratio+{name}"] for name in claims.WEIGHTINGS), MAX_RANK)
    page.add_figure(figure, "Figure 8b. Weightings with the likelihood ratio.", "figure-8b-weightings.png")


def _add_learned_systems(page: Page, rows: Mapping[str, Row]) -> None:
    page.add_heading("Score fusion with metric learning")
    subset_description = "; ".join(
        f"{name} is {', '.join(member_names)}" for name, member_names in claims.FEATURE_SUBSETS.items()
    )
    page.add_text(
        "+fusion learns one metric for each kind of feature and fuses them with MSCR, PCHR and SDC, by the "
        "likelihood ratio and PROPER; -vectors-fused leaves those three out. -concatenated learns one metric "
        f"on all the vectors together, and the others on a subset of them: {subset_description}."
    )
    suffixes = ("+fusion", "-vectors-fused", "-concatenated")
    system_names = [f"{learner}{suffix}" for suffix in suffixes for learner in claims.LEARNERS]
    subset_curves = [
        rows[f"{learner}-{name}"]["cmc"] for learner in claims.LEARNERS for name in claims.FEATURE_SUBSETS
    ]
    curves = _get_curves(rows[name] for name in (*system_names, claims.RECOMMENDED_CELL))
    figure = plot_cmc(curves, MAX_RANK, gray_curves=subset_curves, gray_label="either learner on a subset")
    page.add_figure(figure, "Figure 8c. Score fusion, concatenation, and both.", "figure-8c-learning.png")
    figure = figures.plot_weights({name: rows[name]["weights"] for name in system_names[:2]})
    page.add_figure(figure, "Figure 9. Feature weights, with a dot per fold.", "figure-9-weights.png")

    system_rows = [
        rows[claims.RECOMMENDED_CELL],
        *(row for name, row in rows.items() if name not in claims.CELLS),
    ]
    table_rows = [
        [row["name"], *format_measures(row)[:4], _format_nauc(row), *_format_times(row)]
        for row in system_rows
    ]
    page.add_table(
        ["System", *COLUMNS[:4], "nAUC", "Train (s)", "Match (s)", "Match, unshared (s)"], table_rows
    )
    page.add_text(
        "Times are for one fold on one core, without extraction. Training and matching look "
        "pairs up in tables that all folds share. Unshared matching computes the first fold's distances from "
        "descriptors, as a deployed model would: compare the systems' speed by that."
    )


def _get_curves(rows: Iterable[Row]) -> dict[str, Sequence[float]]:
    return {f"{row['name']} ({row['nauc']:.3f})": row["cmc"] for row in rows}


def _format_nauc(row: Row) -> str:
    fold_naucs = [fold["nauc"] for fold in row["folds"]]
    return f"{row['nauc']:.3f}\xa0±\xa0{np.std(fold_naucs, ddof=min(1, len(fold_naucs) - 1)):.3f}"


def _format_times(row: Row) -> list[str]:
    stage_seconds = (row[f"{stage}_seconds"] for stage in ("train", "match", "unshared_match"))
    return ["" if seconds is None else f"{seconds:.3f}" for seconds in stage_seconds]
