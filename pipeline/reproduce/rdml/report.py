"""The report on the RDML paper's experiments."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.model_selection import ParameterGrid

from reidfuse.pipeline.registry import NO_LEARNER
from reidfuse.pipeline.report.figures import COLORS, GRAY_COLOR, create_figure, plot_cmc
from reidfuse.pipeline.report.page import Page
from reidfuse.pipeline.reproduce.rdml.trials import MAX_RANK, PARAMETER_GRIDS
from reidfuse.pipeline.runtime.io import PathLike

Row = dict[str, Any]

RANKS = (1, 5, 10, 20, MAX_RANK)
COLUMNS = (*(f"Rank {rank}" for rank in RANKS), "mAP", "nAUC", "Training, s", "Matching, s")


def write_report(output_directory: PathLike, results: dict[str, Any], notes: Sequence[str]) -> None:
    """Write ``report.html`` and its figures from the content of ``results.json``."""
    rows = {row["name"]: row for row in results["rows"]}
    page = Page("RDML and seven baselines", Path(results["configuration"]["data"] or "").name)
    page.add_text(
        "The experiments of Ni et al. (2018), on the 2,688-value stripe feature. The learners get its square "
        "root, and “none” is the L1 distance between its histograms. Percentages and times are means over "
        "folds, ± their standard deviation where there are several. Times are CPU times."
    )
    page.add_list(notes)

    page.add_heading("The paper's claims")
    page.add_list(evaluate_claims(results))

    page.add_heading("Accuracy")
    page.add_table(*format_table(results), bold_rows=[list(rows).index("rdml")])
    sorted_rows = sorted(rows.values(), key=lambda row: -row["rank30"])
    cmc_figure = plot_cmc({row["name"]: row["cmc"] for row in sorted_rows}, MAX_RANK, legend_outside=True)
    page.add_figure(cmc_figure, "The CMC of each learner. The legend is in order of rank 30.", "cmc.png")

    page.add_heading("Training time")
    caption = "One fit at the chosen setting, with its PCA or clustering, without the search. Dots are folds."
    page.add_figure(
        _plot_training_times([rows[name] for name in PARAMETER_GRIDS]), caption, "training-time.png"
    )

    page.add_heading("Number of centers")
    if results["centers"]:
        unclustered_row = next(row for row in results["ablation"] if row["name"] == "no clustering")
        caption = "RDML's NDCG against the number of centers for each person. Thin lines are folds."
        page.add_figure(_plot_ndcg(results["centers"], unclustered_row), caption, "ndcg.png")
    else:
        page.add_text(
            "No training person has more than two images. A person with at most c images keeps them as "
            "centers, so every c from 2 up gives the same result as no clustering. To see NDCG against c, "
            "use a dataset with several images per person."
        )

    page.add_heading("Ablation")
    page.add_text("Each row changes one parameter of the tuned RDML, without a new search.")
    page.add_table(
        ["Variant", *COLUMNS],
        [_format_row(row) for row in (rows["rdml"], *results["ablation"])],
        bold_rows=[0],
    )

    page.add_heading("Parameter search")
    page.add_text(
        "In each fold, every learner tries six settings. A setting is fitted on two thirds of the training "
        "people and scored by nAUC on the other third, for two different thirds. No test image takes part."
    )
    page.add_table(
        ["Learner", "Tried", "Chosen most often"],
        [_format_search_row(rows[name]) for name in PARAMETER_GRIDS],
        label_column_count=3,
    )
    page.write(output_directory)


def format_table(results: dict[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Return the table of ranks and times: a header, and a row of text for each learner."""
    return ["Learner", *COLUMNS], [_format_row(row) for row in results["rows"]]


def evaluate_claims(results: dict[str, Any]) -> list[str]:
    """Return one sentence for each claim of the paper, with its verdict on `results`."""
    baselines = {row["name"]: row for row in results["rows"]}
    rdml_row, native_row = baselines.pop("rdml"), baselines.pop(NO_LEARNER)
    best_row = max(baselines.values(), key=lambda row: row["rank30"])
    differences = 100 * (_get_fold_values(rdml_row, "rank30") - _get_fold_values(best_row, "rank30"))
    faster_names = [
        name
        for name, row in baselines.items()
        if name != "kissme" and row["train_seconds"] < rdml_row["train_seconds"]
    ]
    unimproved_names = [
        row["name"] for row in (*baselines.values(), rdml_row) if row["nauc"] <= native_row["nauc"]
    ]
    return [
        f"RDML leads at rank 30: {'yes' if differences.mean() > 0 else 'no'}. Against the best baseline, "
        f"{best_row['name']}, the difference is {_format_mean_std(differences, '+.1f')} points, "
        f"and positive in {np.count_nonzero(differences > 0)} of {len(differences)} folds. "
        "The paper claims +3.2 or more.",
        "RDML trains faster than every baseline but KISSME: "
        + (f"no. Faster than it: {', '.join(faster_names)}." if faster_names else "yes."),
        "Every learner beats L1 in nAUC: "
        + (f"no, not {', '.join(unimproved_names)}." if unimproved_names else "yes."),
    ]


def _get_fold_values(row: Row, measure_name: str) -> np.ndarray:
    return np.array([fold[measure_name] for fold in row["folds"]])


def _format_mean_std(fold_values: np.ndarray, format_spec: str = ".1f") -> str:
    deviation_suffix = (
        f"\N{NO-BREAK SPACE}±\N{NO-BREAK SPACE}{fold_values.std(ddof=1):.1f}" if len(fold_values) > 1 else ""
    )
    return f"{fold_values.mean():{format_spec}}{deviation_suffix}"


def _format_row(row: Row) -> list[str]:
    rank1_percentages, *intermediate_percentages, max_rank_percentages = (
        100 * _get_fold_values(row, f"rank{rank}") for rank in RANKS
    )
    return [
        row["name"],
        _format_mean_std(rank1_percentages),
        *(f"{percentages.mean():.1f}" for percentages in intermediate_percentages),
        _format_mean_std(max_rank_percentages),
        f"{100 * row['map']:.1f}",
        f"{row['nauc']:.3f}",
        f"{row['train_seconds']:.2f}",
        f"{row['match_seconds']:.2f}",
    ]


def _format_search_row(row: Row) -> list[str]:
    candidates = list(ParameterGrid(PARAMETER_GRIDS[row["name"]]))
    searched_values = [
        f"{name}: {', '.join(dict.fromkeys(str(candidate[name]) for candidate in candidates))}"
        for name in candidates[0]
    ]
    selection_counts = Counter(
        ", ".join(str(fold["parameters"][name]) for name in candidates[0]) for fold in row["folds"]
    )
    selected_values, selection_count = selection_counts.most_common(1)[0]
    return [
        row["name"],
        "; ".join(searched_values),
        f"{selected_values} ({selection_count} of {selection_counts.total()})",
    ]


def _plot_training_times(rows: Sequence[Row]) -> Figure:
    figure, axes = create_figure(height=3.2)
    rows = sorted(rows, key=lambda row: -row["train_seconds"])
    colors = [COLORS[0] if row["name"] == "rdml" else GRAY_COLOR for row in rows]
    axes.barh([row["name"] for row in rows], [row["train_seconds"] for row in rows], color=colors)
    for position, row in enumerate(rows):
        axes.plot(_get_fold_values(row, "train_seconds"), [position] * len(row["folds"]), "k.", markersize=3)
    axes.set(xlabel="Training time (s)")
    axes.grid(False, axis="y")
    return figure


def _plot_ndcg(rows: Sequence[Row], unclustered_row: Row) -> Figure:
    figure, axes = create_figure(height=3.6)
    center_counts = [row["n_centers"] for row in rows]
    axes.plot(center_counts, [_get_fold_values(row, "ndcg") for row in rows], color=GRAY_COLOR, linewidth=0.8)
    axes.plot(
        center_counts, [row["ndcg"] for row in rows], "o-", color=COLORS[0], label="c centers per person"
    )
    axes.axhline(unclustered_row["ndcg"], color=COLORS[1], linestyle="--", label="no clustering")
    axes.set(xlabel="Number of centers, c", ylabel=f"NDCG at rank {MAX_RANK}", xticks=center_counts)
    axes.legend(loc="lower right", fontsize=9)
    return figure
