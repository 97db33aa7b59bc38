import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from bs4 import BeautifulSoup

from reidfuse.data import InputError, write_demo
from reidfuse.pipeline import compare, evaluate
from reidfuse.pipeline.comparison.text_formats import escape_latex, escape_markdown
from reidfuse.pipeline.runtime.io import write_json

SPECIAL_NAME, FORMULA_NAME = "a_b & 5%", "=1+1 <b>|$x"


@pytest.fixture(scope="module")
def results(crops_directory, tmp_path_factory):
    """The content of results.json for several runs, by name."""
    other_dataset = write_demo(tmp_path_factory.mktemp("other") / "site", n_people=12)

    def run_evaluation(data=crops_directory, features="lab", **options):
        return evaluate(data, features=features, learner="none", jobs=1, **{"folds": 3} | options).to_dict()

    return {
        "lab": run_evaluation(),
        "lbp": run_evaluation(features="lbp"),
        "other seed": run_evaluation(seed=1),
        "other probes": run_evaluation(probe_camera="cam_a"),
        "one fold": run_evaluation(folds=1),
        "other dataset": run_evaluation(other_dataset, folds=1),
    }


@pytest.fixture
def write_run(results, tmp_path):
    def write_results(directory_name, content):
        write_json(tmp_path / directory_name / "results.json", results.get(str(content), content))
        return tmp_path / directory_name

    return write_results


@pytest.fixture
def special_runs(write_run):
    return [
        write_run(f"first/{SPECIAL_NAME}", "lab"),
        write_run(FORMULA_NAME, "lbp"),
        write_run(f"second/{SPECIAL_NAME}", "other dataset"),
    ]


def test_command_writes_all_formats_with_literal_names(run_cli, special_runs, results, tmp_path):
    output_directory = tmp_path / "out"

    stdout = run_cli("compare", *special_runs, "--out", output_directory).stdout

    rows = json.loads((output_directory / "comparison.json").read_text())["rows"]
    assert [row["name"] for row in rows] == [SPECIAL_NAME, FORMULA_NAME, SPECIAL_NAME]
    assert [row["p_value"] is None for row in rows] == [True, False, True]
    assert rows[1]["map"] == results["lbp"]["map"]
    fold_percentages = [100 * fold["rank1"] for fold in results["lab"]["folds"]]
    first_cell = f"{np.mean(fold_percentages):.1f} ± {np.std(fold_percentages, ddof=1):.1f}"
    markdown_lines = (output_directory / "comparison.md").read_text(encoding="utf-8").splitlines()
    assert markdown_lines[2].startswith(f"| {SPECIAL_NAME} | {first_cell} |") and first_cell in stdout
    assert markdown_lines[3].startswith(r"| =1+1 \<b\>\|\$x |") and markdown_lines[3].endswith("| – |")
    assert markdown_lines[4] == ""  # The two runs of one name share a row.
    csv_rows = list(
        csv.DictReader((output_directory / "comparison.csv").read_text(encoding="utf-8").splitlines())
    )
    assert (csv_rows[1]["name"], float(csv_rows[1]["p_value"])) == (f"'{FORMULA_NAME}", rows[1]["p_value"])
    assert "\na\\_b \\& 5\\% & " in (output_directory / "comparison.tex").read_text(encoding="utf-8")
    page = BeautifulSoup((output_directory / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert FORMULA_NAME in page.text and not page.select("b, script, [href]")
    assert ElementTree.parse(output_directory / "cmc.svg").getroot().tag.endswith("svg")
    pdf_bytes = (output_directory / "cmc.pdf").read_bytes()
    assert pdf_bytes.startswith(b"%PDF") and b"/Type3" not in pdf_bytes


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex on the PATH")
def test_latex_table_compiles(special_runs, write_run, tmp_path, monkeypatch):
    monkeypatch.setattr("reidfuse.pipeline.comparison.report.write_report", lambda *_: None)
    compare([*special_runs, write_run("[é] {#~^}", "other seed")], tmp_path / "out")
    document = r"\documentclass{article}\begin{document}\input{out/comparison}\end{document}"
    (tmp_path / "paper.tex").write_text(document)

    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, timeout=120)

    assert process.returncode == 0, process.stdout


def test_markup_characters_are_escaped():
    assert escape_latex("\\x{1}--[e\u0301\n") == r"\textbackslash{}x\{1\}-{\kern0pt}-{[}é "
    assert escape_markdown("_a_b_ *[c]* &amp;\n") == r"\_a_b\_ \*\[c\]\* \&amp; "


@pytest.mark.parametrize(
    ("run_name", "expected_test"), [("lab", "corrected-t"), ("one fold", "person-resampling")]
)
def test_identical_runs_have_p_value_1(write_run, run_name, expected_test):
    rows = compare(
        [write_run("a/run", run_name), write_run("b/run", run_name), write_run("b/run", run_name)]
    ).rows

    assert [(row["p_value"], row["test"]) for row in rows] == [
        (None, None),
        (1, expected_test),
        (1, expected_test),
    ]
    assert [row["method"] for row in rows] == ["a/run", "b/run", "b/run (2)"]


@pytest.mark.parametrize(
    ("run_name", "expected_reason"),
    [("other seed", "other people"), ("other probes", "other probes"), ("one fold", "1 fold against 3")],
)
def test_runs_on_different_splits_have_no_test(write_run, run_name, expected_reason):
    comparison = compare([write_run("a", "lab"), write_run("b", run_name)])

    assert comparison.rows[1]["p_value"] is None
    assert (
        expected_reason in comparison.rows[1]["reason"] and expected_reason in comparison.format_notes()[-1]
    )


def test_results_without_recorded_splits_load_and_have_no_test(write_run, results):
    measure_keys = ("rank1", "rank5", "rank10", "rank20", "map", "nauc", "expected_rank", "cmc")
    content = {key: results["lbp"][key] for key in (*measure_keys, "configuration")}
    content["folds"] = [{key: fold[key] for key in measure_keys} for fold in results["lbp"]["folds"]]

    old_row, new_row = compare([write_run("old", content), write_run("new", "lab")]).rows

    assert (old_row["rank1"], old_row["dataset"]) == (results["lbp"]["rank1"], new_row["dataset"])
    assert new_row["p_value"] is None and "baseline's results.json is from an earlier" in new_row["reason"]


def test_datasets_are_identified_by_content_and_not_by_name(write_run, results):
    def rename_dataset(run_name, dataset_name):
        return results[run_name] | {"dataset": results[run_name]["dataset"] | {"name": dataset_name}}

    contents = [rename_dataset("lab", "x"), rename_dataset("other dataset", "x"), rename_dataset("lbp", "y")]

    rows = compare([write_run(str(index), content) for index, content in enumerate(contents)]).rows

    assert [(row["dataset"], row["baseline"]) for row in rows] == [("x", None), ("x (2)", None), ("x", "0")]


def test_invalid_inputs_are_rejected(run_failing_cli, write_run, tmp_path):
    run_directory, output_directory = write_run("a", "lab"), tmp_path / "out"

    assert "missing is not a directory" in run_failing_cli(
        "compare", run_directory, tmp_path / "missing", "--out", output_directory
    )
    assert "rank1: Field required" in run_failing_cli(
        "compare", write_run("b", {"rows": []}), "--out", output_directory
    )
    assert "would change the input" in run_failing_cli("compare", run_directory, "--out", run_directory)
    with pytest.raises(InputError, match="list of paths"):
        compare(run_directory)
    assert not output_directory.exists()
