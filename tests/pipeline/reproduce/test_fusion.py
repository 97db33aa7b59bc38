import json

import numpy as np
import pytest

from reidfuse.data import write_demo
from reidfuse.pipeline import cli, evaluate
from reidfuse.pipeline.presets.loader import load_preset
from reidfuse.pipeline.reproduce.fusion.claims import CELLS, compare_systems


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("fusion")
    write_demo(directory / "data", n_people=16)
    options = ["--folds", 1, "--jobs", 1, "--cache", directory / "cache", "--out", directory / "out"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reidfuse.fusion.density.GRID_POINT_COUNT", 128)  # The grid fits hundreds of densities.
        with pytest.raises(SystemExit, match="0"):
            cli.main(["reproduce", "fusion", *map(str, [directory / "data", *options])])
        yield directory


@pytest.fixture
def rows(run_directory):
    return {row["name"]: row for row in json.loads((run_directory / "out/results.json").read_text())["rows"]}


def test_paper_preset_has_published_features():
    group_names = [group.name or group.feature for group in load_preset("paper").groups]

    assert " ".join(group_names) == "lab bvt whsv whsv-sdalf lbp mr8 elf self mscr pchr sdc"


def test_results_contain_every_cell_and_system(rows):
    systems = ["kissme+fusion", "klfda+fusion", "kissme-concatenated", "klfda-concatenated"]

    assert len(set(CELLS)) == 64
    for row in (rows[name] for name in (*CELLS, *systems)):
        assert 0.55 < row["nauc"] <= 1 and len(row["folds"]) == 1
        assert row["train_seconds"] > 0 and row["match_seconds"] > 0
        np.testing.assert_allclose(np.sum(list(row["weights"].values()), axis=0), 1)


def test_kissme_fusion_system_equals_paper_preset(run_directory, rows):
    evaluation = evaluate(run_directory / "data", "paper", folds=1, jobs=1, cache=run_directory / "cache")

    assert rows["kissme+fusion"]["cmc"] == evaluation.cmc


def test_report_contains_all_figures_and_best_cell(run_directory, rows):
    page = (run_directory / "out/report.html").read_text(encoding="utf-8")

    assert page.count("data:image/png") == len(list((run_directory / "out").glob("*.png"))) == 8
    assert f"{max(CELLS, key=lambda name: rows[name]['nauc'])} has the highest nAUC" in page


@pytest.mark.parametrize(
    ("naucs", "verdict", "positive_fold_count"),
    [((0.92, 0.93), "holds", 2), ((0.88, 0.87), "fails", 0), ((0.89, 0.93), "unclear", 1)],
)
def test_verdict_requires_difference_above_standard_deviation(naucs, verdict, positive_fold_count):
    system = {"name": "a", "folds": [{"nauc": nauc} for nauc in naucs]}

    comparison = compare_systems(system, {"name": "b", "folds": [{"nauc": 0.9}] * 2})

    assert (comparison["verdict"], comparison["folds_won"]) == (verdict, positive_fold_count)
    assert comparison["lead"] == pytest.approx(np.mean(naucs) - 0.9)
