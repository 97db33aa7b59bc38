import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import average_precision_score

from reidfuse.data import write_demo
from reidfuse.pipeline import evaluate

PERSONS = [f"{index:04}" for index in range(1, 25)]
MEASURE_KEYS = ("rank1", "map", "nauc", "cmc", "folds", "groups")


@pytest.fixture
def splits(tmp_path):
    path = tmp_path / "splits.json"
    path.write_text(json.dumps([{"train": PERSONS[:14], "test": PERSONS[14:]}]))
    return path


@pytest.fixture
def crops_copy(crops_directory, tmp_path):
    return shutil.copytree(crops_directory, tmp_path / "copy")


def select_measures(result):
    return {key: result[key] for key in MEASURE_KEYS}


def test_measures_match_saved_distances(run_cli, crops_directory, small_preset_path, splits, tmp_path):
    output_directory = tmp_path / "out"
    options = [
        "--preset",
        small_preset_path,
        "--splits",
        splits,
        "--out",
        output_directory,
        "--save-scores",
        "--json",
    ]

    result = json.loads(run_cli("evaluate", crops_directory, *options, "--rerank").stdout)

    assert result == json.loads((output_directory / "results.json").read_text())
    assert {"seconds", "configuration", "versions", "expected_rank", "unmatched_probes"} <= result.keys()
    scores = np.load(output_directory / "scores" / "fold-00.npz")
    assert scores["probe_paths"].tolist() == [f"cam_b/{person}_01.png" for person in PERSONS[14:]]
    assert scores["gallery_paths"].tolist() == [f"cam_a/{person}_01.png" for person in PERSONS[14:]]
    distances = scores["distances"]
    ranks = (distances <= distances.diagonal()[:, None]).sum(axis=1)
    assert result["cmc"] == pytest.approx([(ranks <= rank).mean() for rank in range(1, 11)])
    assert (result["rank1"], result["rank20"]) == (result["cmc"][0], 1)
    precisions = [
        average_precision_score(np.arange(10) == probe_index, -row)
        for probe_index, row in enumerate(distances)
    ]
    assert result["map"] == pytest.approx(np.mean(precisions))
    assert [group["name"] for group in result["groups"]] == ["café", "lbp"]
    assert sum(group["weight"] for group in result["groups"]) == pytest.approx(1)
    assert result["reranked"]["nauc"] > 0.6


def test_table_is_printed_to_stdout_and_notes_to_stderr(run_cli, crops_directory):
    result = run_cli("evaluate", crops_directory, "--features", "lab,LBP", "--learner", "none", "--folds", 1)

    assert [line.split()[0] for line in result.stdout.splitlines()[2:5]] == ["lab", "lbp", "fused"]
    assert "48 images, 24 people, 2 cameras" in result.stderr
    assert "Protocol" in result.stderr


def test_demo_rank1_exceeds_chance(run_cli, small_preset_path):
    result = json.loads(run_cli("demo", "--preset", small_preset_path, "--folds", 1, "--json").stdout)

    assert result["rank1"] > 10 / len(result["cmc"])


@pytest.mark.parametrize("preset", ["small", "classic", "paper"])
def test_distances_do_not_depend_on_other_test_images(
    preset, small_preset_path, crops_directory, crops_copy, splits, tmp_path
):
    rng = np.random.default_rng(0)
    for person in PERSONS[20:]:
        for path in crops_copy.glob(f"*/{person}_*"):
            Image.fromarray(rng.integers(0, 256, (128, 48, 3), np.uint8)).save(path)

    def compute_distances(data_directory):
        preset_argument = small_preset_path if preset == "small" else preset
        evaluate(
            data_directory, preset_argument, splits=splits, out=tmp_path / "out", save_scores=True, jobs=1
        )
        return np.load(tmp_path / "out" / "scores" / "fold-00.npz")["distances"]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reidfuse.pipeline.evaluation.report.write_report", lambda *_: None)
        original_distances, noisy_distances = (
            compute_distances(crops_directory),
            compute_distances(crops_copy),
        )

    np.testing.assert_allclose(
        noisy_distances[:6, :6], original_distances[:6, :6], atol=1e-5 * original_distances.std()
    )
    assert (
        np.abs(noisy_distances[6:, :6] - original_distances[6:, :6]).mean() > 0.1 * original_distances.std()
    )


def test_shuffled_labels_give_chance_accuracy(small_preset_path, tmp_path):
    data_directory = write_demo(tmp_path / "data", n_people=100)
    baseline_result = evaluate(data_directory, small_preset_path, folds=3, jobs=1)
    files = sorted((data_directory / "cam_b").iterdir())
    contents = [file.read_bytes() for file in files]
    for file, source_index in zip(files, np.random.default_rng(0).permutation(len(files)), strict=True):
        file.write_bytes(contents[source_index])

    shuffled_result = evaluate(data_directory, small_preset_path, folds=3, jobs=1)

    assert baseline_result.nauc > 0.8
    assert shuffled_result.nauc == pytest.approx(0.5, abs=0.1)
    assert shuffled_result.rank1 < 0.08


def test_results_do_not_depend_on_jobs_or_hash_seed(crops_directory, small_preset_path):
    command = [
        sys.executable,
        "-c",
        "from reidfuse.pipeline.cli import main; main()",
        "evaluate",
        crops_directory,
    ]
    command += ["--preset", small_preset_path, "--folds", "2", "--jobs", "2", "--no-cache", "--json"]

    process = subprocess.run(
        command, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, check=True
    )

    assert select_measures(json.loads(process.stdout)) == select_measures(
        evaluate(crops_directory, small_preset_path, folds=2, jobs=1)
    )


def test_results_do_not_depend_on_layout_or_file_order(crops_directory, small_preset_path, tmp_path):
    rows = ["path,person,camera"]
    for path in np.random.default_rng(0).permutation(sorted(crops_directory.glob("*/*"))):
        person, camera = path.name[:4], {"cam_a": "c1", "cam_b": "c2"}[path.parent.name]
        target_path = tmp_path / "people" / person / f"{person}_{camera}_01.png"
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target_path)
        rows.append(f"{target_path.relative_to(tmp_path)},{person},{camera}")
    (tmp_path / "list.csv").write_text("\n".join(rows))

    expected, *other_measures = (
        select_measures(evaluate(data_path, small_preset_path, folds=2, jobs=1))
        for data_path in (crops_directory, tmp_path / "people", tmp_path / "list.csv")
    )

    assert other_measures == [expected, expected]
    assert select_measures(evaluate(crops_directory, small_preset_path, folds=2, seed=1, jobs=1)) != expected


def test_probes_and_gallery_are_disjoint_without_cameras(crops_directory, small_preset_path, tmp_path):
    for index, path in enumerate(sorted(crops_directory.glob("*/*"))):
        directory = tmp_path / "people" / f"visitor {path.name[:4]}"
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory / f"photo{index}.png")

    result = evaluate(
        tmp_path / "people", small_preset_path, folds=1, jobs=1, out=tmp_path / "out", save_scores=True
    )

    scores = np.load(tmp_path / "out" / "scores" / "fold-00.npz")
    assert not set(scores["probe_paths"]) & set(scores["gallery_paths"])
    assert "no cameras" in result.notes[0]
    assert result.nauc > 0.6


def test_read_only_non_ascii_directory_is_not_modified(run_cli, crops_directory, small_preset_path, tmp_path):
    data_directory = shutil.copytree(crops_directory, tmp_path / "mes données")
    entries = [data_directory, *data_directory.rglob("*")]
    for entry in entries:
        entry.chmod(0o555)
    modification_times = {entry: entry.stat().st_mtime_ns for entry in entries}
    try:
        assert run_cli("evaluate", data_directory, "--preset", small_preset_path, "--folds", 1).exit_code == 0
        assert {
            entry: entry.stat().st_mtime_ns for entry in [data_directory, *data_directory.rglob("*")]
        } == modification_times
    finally:
        for entry in entries:
            entry.chmod(0o755)


def test_unreadable_images_are_listed_or_skipped(
    run_cli, run_failing_cli, crops_copy, small_preset_path, tmp_path
):
    empty_path, truncated_path = crops_copy / "cam_a" / "0001_01.png", crops_copy / "cam_b" / "0002_01.png"
    empty_path.write_bytes(b"")
    truncated_path.write_bytes(truncated_path.read_bytes()[:300])
    arguments = [
        "evaluate",
        crops_copy,
        "--preset",
        small_preset_path,
        "--folds",
        1,
        "--cache",
        tmp_path / "cache",
    ]

    message = run_failing_cli(*arguments)

    assert all(
        substring in message for substring in (str(empty_path), str(truncated_path), "--skip-unreadable")
    )
    assert not (tmp_path / "cache").exists()
    result = run_cli(*arguments, "--skip-unreadable")
    assert result.exit_code == 0
    assert "Skipped 2 unreadable images" in result.stderr


def write_fixed_split(crops_directory, path, gallery_persons):
    rows = [
        f"{crops_directory}/{camera}/{person}_01.png,{person},{camera},train"
        for person in PERSONS[:12]
        for camera in ("cam_a", "cam_b")
    ]
    rows += [f"{crops_directory}/cam_b/{person}_01.png,{person},cam_b,query" for person in PERSONS[12:22]]
    rows += [f"{crops_directory}/cam_a/{person}_01.png,{person},cam_a,gallery" for person in gallery_persons]
    path.write_text("\n".join(["path,person,camera,split", *rows]))
    return path


def test_unmatched_probes_are_counted_and_not_scored(crops_directory, small_preset_path, tmp_path):
    result = evaluate(
        write_fixed_split(crops_directory, tmp_path / "a.csv", PERSONS[15:]), small_preset_path, jobs=1
    )

    assert result.unmatched_probes == 3
    assert result.cmc[-1] == 1
    np.testing.assert_allclose(7 * np.array(result.cmc), np.rint(7 * np.array(result.cmc)))


def test_all_probes_unmatched_fails_before_extraction(run_failing_cli, crops_directory, tmp_path):
    manifest = write_fixed_split(crops_directory, tmp_path / "a.csv", PERSONS[22:])

    message = run_failing_cli("evaluate", manifest, "--cache", tmp_path / "cache")

    assert "0013" in message and "0023" in message
    assert not (tmp_path / "cache").exists()
