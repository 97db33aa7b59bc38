import json
from copy import deepcopy

import numpy as np
import pytest
from sklearn.model_selection import ParameterGrid

from reidfuse.data import Fold, write_demo
from reidfuse.metrics import Descriptors
from reidfuse.pipeline import cli
from reidfuse.pipeline.evaluation.fold import FoldTask
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.reproduce.rdml import trials
from reidfuse.pipeline.reproduce.rdml.report import evaluate_claims, write_report
from reidfuse.pipeline.reproduce.rdml.run import PRESET
from reidfuse.pipeline.runtime.workspace import Workspace

LEARNER_NAMES = {"none", "itml", "lmnn", "kissme", "prdc", "lfda", "cvdca", "rmllc", "rdml"}


@pytest.fixture(scope="module")
def reproduction(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rdml")
    write_demo(directory / "data", n_people=16)
    options = ["--folds", "1", "--jobs", "1", "--no-cache", "--out", str(directory / "out")]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):
        patch.setattr(trials, "ParameterGrid", lambda grid: list(ParameterGrid(grid))[:2])
        cli.main(["reproduce", "rdml", str(directory / "data"), *options])
    return json.loads((directory / "out" / "results.json").read_text()), directory / "out"


def test_reproduce_writes_learner_rows_and_report(reproduction):
    learner_rows, output_directory = reproduction[0]["rows"], reproduction[1]

    assert {row["name"] for row in learner_rows} == LEARNER_NAMES
    assert all(
        row["nauc"] > 0.5 and row["train_seconds"] >= 0 and row["match_seconds"] >= 0 for row in learner_rows
    )
    assert {path.name for path in output_directory.iterdir()} >= {
        "report.html",
        "cmc.png",
        "training-time.png",
    }


def test_ndcg_is_plotted_only_if_center_count_varies(reproduction, tmp_path):
    results = reproduction[0]
    center_rows = [results["rows"][-1] | {"n_centers": center_count} for center_count in (1, 2)]

    write_report(tmp_path / "without", results | {"centers": []}, [])
    write_report(tmp_path / "with", results | {"centers": center_rows}, [])

    assert "more than two images" in (tmp_path / "without" / "report.html").read_text(encoding="utf-8")
    assert (tmp_path / "with" / "ndcg.png").exists()


@pytest.mark.parametrize(("rank30", "seconds", "verdict"), [(0.9, 0.5, ": yes"), (0.7, 2.0, ": no")])
def test_verdicts_depend_on_results(reproduction, rank30, seconds, verdict):
    results = deepcopy(reproduction[0])
    for row in results["rows"]:
        row["rank30"], row["train_seconds"] = (rank30, seconds) if row["name"] == "rdml" else (0.8, 1.0)
        row["folds"][0]["rank30"] = row["rank30"]

    accuracy_claim, speed_claim, _ = evaluate_claims(results)

    assert verdict in accuracy_claim
    assert f"{100 * (rank30 - 0.8):+.1f} points" in accuracy_claim
    assert verdict in speed_claim


def test_parameter_grids_have_equal_size():
    assert {len(ParameterGrid(grid)) for grid in trials.PARAMETER_GRIDS.values()} == {6}


def test_parameter_search_does_not_depend_on_test_rows(monkeypatch):
    monkeypatch.setattr(trials, "ABLATIONS", {})
    monkeypatch.setattr(trials, "CENTER_COUNTS", (1, 3))
    monkeypatch.setattr(trials, "ParameterGrid", lambda grid: list(ParameterGrid(grid))[::2])
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(14), 3)
    X = (rng.random((14, 8))[persons] + rng.random((42, 8))).astype(np.float32)
    fold = Fold(np.arange(27), np.arange(27, 42, 3), np.arange(28, 42, 3))

    def run_fold_trials(matrix, vary_centers):
        config, descriptors = ModelConfig.from_preset(PRESET), [Descriptors(matrix)] * 2
        return trials.run_trials(
            FoldTask(config, descriptors, persons, fold, None, Workspace(jobs=1)), vary_centers
        )

    original_results, perturbed_results = (
        run_fold_trials(X, True),
        run_fold_trials(np.concatenate([X[:27], rng.random((15, 8), np.float32)]), False),
    )

    assert all(
        original_results.learners[name].parameters == perturbed_results.learners[name].parameters
        for name in LEARNER_NAMES
    )
    assert [result.parameters["n_centers"] for result in original_results.rdml_by_center_count.values()] == [
        1,
        3,
    ]
