"""The experiments of Ni et al. (2018): RDML against seven other learners, on the stripe feature."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.results import Table, summarize_folds
from reidfuse.pipeline.features.extraction import extract_group_descriptors
from reidfuse.pipeline.presets.schema import Group, Preset
from reidfuse.pipeline.registry import NO_LEARNER
from reidfuse.pipeline.reproduce.rdml.report import format_table, write_report
from reidfuse.pipeline.reproduce.rdml.trials import (
    ABLATIONS,
    MAX_RANK,
    PARAMETER_GRIDS,
    MetricResult,
    run_trials,
)
from reidfuse.pipeline.runtime.io import write_json

# L1 gets the raw histograms. Every learner gets the input of KISSME: their square roots, at unit L2 norm.
PRESET = Preset(groups=[Group(feature="stripes", learner=name) for name in (NO_LEARNER, "kissme")])


def reproduce(experiment: Experiment, output_directory: Path) -> Table:
    """Run the experiments, write ``results.json`` and the report, and return the summary table.

    In the results, "rows" are the learners, "ablation" is RDML with one parameter changed, and "centers" is
    RDML for each `n_centers`, or empty if no training person has more than two images.
    """
    dataset, workspace, config = experiment.dataset, experiment.workspace, experiment.build_config(PRESET)
    # No shared Gram matrix: computing it is part of a learner's training time.
    descriptors = extract_group_descriptors(config.groups, dataset.records, dataset.cameras, workspace)
    image_counts = [np.unique_counts(dataset.persons[fold.train]).counts.max() for fold in experiment.folds]
    run_fold_trials = partial(run_trials, vary_centers=bool(max(image_counts) > 2))
    folds = experiment.map_folds(run_fold_trials, config, [X.load() for X in descriptors])
    results = {
        "rows": [_build_row(name, [fold.learners[name] for fold in folds]) for name in folds[0].learners],
        "ablation": [_build_row(name, [fold.ablations[name] for fold in folds]) for name in ABLATIONS],
        "centers": [
            _build_row(f"c = {center_count}", [fold.rdml_by_center_count[center_count] for fold in folds])
            | {"n_centers": center_count}
            for center_count in folds[0].rdml_by_center_count
        ],
        **experiment.get_metadata(feature="stripes", search=PARAMETER_GRIDS),
    }
    write_json(output_directory / "results.json", results)
    write_report(output_directory, results, experiment.get_shareable_notes())
    return format_table(results)


def _build_row(name: str, fold_results: Sequence[MetricResult]) -> dict[str, Any]:
    row: dict[str, Any] = {"name": name, **summarize_folds([result.ranking for result in fold_results])}
    for fold, result in zip(row["folds"], fold_results, strict=True):
        fold |= {
            "rank30": result.ranking.rank(MAX_RANK),
            "ndcg": result.ndcg,
            "train_seconds": result.train_seconds,
            "match_seconds": result.match_seconds,
            "parameters": result.parameters,
            "cmc": fold["cmc"][:MAX_RANK],
        }
    for measure_name in ("rank30", "ndcg", "train_seconds", "match_seconds"):
        row[measure_name] = float(np.mean([fold[measure_name] for fold in row["folds"]]))
    return row | {"cmc": row["cmc"][:MAX_RANK]}
