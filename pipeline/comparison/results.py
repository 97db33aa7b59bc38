"""The result of a comparison, and its table of methods by datasets."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from reidfuse.pipeline.comparison.runs import Measures, Run
from reidfuse.pipeline.comparison.significance import (
    CORRECTED_T_TEST,
    PERSON_RESAMPLING,
    PairedTest,
    run_paired_test,
)
from reidfuse.pipeline.evaluation.results import Table

DATASET_COLUMNS = ("Rank 1", "Rank 5", "mAP", "p")
MISSING_CELL, BASELINE_CELL, UNTESTED_CELL = "–", "", "n/a"
TEST_NOTES = {
    CORRECTED_T_TEST: "Folds share people, so the paired t-test has Nadeau and Bengio's correction.",
    PERSON_RESAMPLING: "With one set of test people, the test is a permutation test that resamples them.",
}


@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`. `to_dict` gives the content of ``comparison.json``.

    Attributes
    ----------
    rows : list of dict
        One for each run, in the given order: its names, measures and paired test.
    """

    rows: list[dict[str, Any]]

    @classmethod
    def from_runs(cls, runs: Sequence[Run]) -> Self:
        """Test each run against the first run on its dataset."""
        baselines = {run.dataset: run for run in reversed(runs)}
        return cls([_build_row(run, baselines[run.dataset]) for run in runs])

    @property
    def datasets(self) -> list[str]:
        """The labels of the datasets, in order of first occurrence."""
        return list(dict.fromkeys(row["dataset"] for row in self.rows))

    @property
    def methods(self) -> list[str]:
        """The labels of the methods, in order of first occurrence."""
        return list(dict.fromkeys(row["method"] for row in self.rows))

    def to_dict(self) -> dict[str, Any]:
        """Return the rows and the notes as a JSON-serializable dictionary."""
        return {"rows": self.rows, "notes": self.format_notes()}

    def format_table(self) -> Table:
        """Return one row for each method, with `DATASET_COLUMNS` for each dataset."""
        cells = {(row["method"], row["dataset"]): format_cells(row) for row in self.rows}
        missing_cells, datasets = [MISSING_CELL] * len(DATASET_COLUMNS), self.datasets
        header = ["Method", *(f"{dataset}: {column}" for dataset in datasets for column in DATASET_COLUMNS)]
        return header, [
            [method, *(cell for dataset in datasets for cell in cells.get((method, dataset), missing_cells))]
            for method in self.methods
        ]

    def format_notes(self) -> list[str]:
        """Return sentences that explain the table, and the reason for each missing test."""
        notes = [
            "Rates are in percent: the mean over folds, ± the standard deviation if there are several.",
            "p is two-sided, for rank 1 against the first run on the same dataset, and is not adjusted for "
            "multiple comparisons.",
        ]
        notes += [note for test, note in TEST_NOTES.items() if any(row["test"] == test for row in self.rows)]
        return notes + [
            "No paired test of {method} against {baseline} on {dataset}: {reason}.".format_map(row)
            for row in self.rows
            if row["reason"] is not None
        ]


def format_cells(row: dict[str, Any]) -> list[str]:
    """Return the cells of `DATASET_COLUMNS` for one of `Comparison.rows`."""

    def format_mean_and_std(measure_name: str) -> str:
        standard_deviation = row[f"{measure_name}_std"]
        return f"{100 * row[measure_name]:.1f}" + (
            "" if standard_deviation is None else f" ± {100 * standard_deviation:.1f}"
        )

    if row["p_value"] is None:
        p_value = BASELINE_CELL if row["baseline"] is None else UNTESTED_CELL
    else:
        p_value = "<0.001" if row["p_value"] < 0.001 else f"{row['p_value']:.3f}"
    return [
        format_mean_and_std("rank1"),
        f"{100 * row['rank5']:.1f}",
        format_mean_and_std("map"),
        p_value,
    ]


def _build_row(run: Run, baseline: Run) -> dict[str, Any]:
    folds = run.results.folds
    row: dict[str, Any] = {"name": run.name, "method": run.method, "dataset": run.dataset}
    row["fold_count"] = len(folds)
    for measure_name in Measures.model_fields:
        row[measure_name] = getattr(run.results, measure_name)
        row[f"{measure_name}_std"] = (
            float(np.std([getattr(fold, measure_name) for fold in folds], ddof=1)) if folds[1:] else None
        )
    if run is baseline:
        return row | {"baseline": None} | asdict(PairedTest())
    return row | {"baseline": baseline.method} | asdict(run_paired_test(folds, baseline.results.folds))
