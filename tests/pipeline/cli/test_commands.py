import json
import shutil

import numba
import numpy as np
import pytest
from PIL import Image

from reidfuse.data import write_demo
from reidfuse.extractors import LBP, MSCR, LabHistogram
from reidfuse.pipeline import Matcher
from reidfuse.pipeline.cli import main, replace_parameter_names
from reidfuse.pipeline.cli.compile_notice import _CompileListener
from reidfuse.pipeline.cli.query_output import select_probe_layout


def test_compile_notice_is_printed_once(capsys):
    with numba.core.event.install_listener("numba:compile", _CompileListener()):
        numba.njit(lambda: 1)()
        assert "Compiling" in capsys.readouterr().err
        numba.njit(lambda: 2)()
        assert not capsys.readouterr().err


def test_list_prints_all_registries(run_cli):
    names_by_kind, output = json.loads(run_cli("list", "--json").stdout), run_cli("list").stdout

    assert list(names_by_kind) == ["features", "learners", "normalizers", "weightings", "presets"]
    assert {"none", "xqda"} <= set(names_by_kind["learners"])
    assert {"paper", "classic", "fast", "deep"} <= set(names_by_kind["presets"])
    assert all(f"  {name} " in output for names in names_by_kind.values() for name in names)
    assert "]_" not in output


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--features", "lab,hog"], ["'hog'", "lomo, gog"]),
        (["--features", ""], ["lomo, gog"]),
        (["--learner", "svm"], ["'svm'", "kissme, xqda"]),
        (["--normalizer", "l2"], ["'l2'", "zscore"]),
        (["--weighting", "best"], ["'best'", "listwise"]),
        (["--preset", "quick"], ["'quick'", "classic"]),
        (["--layout", "custom"], ["'custom'", "person-folders"]),
        (["--probe-camera", "c9"], ["c9", "cam_a"]),
        (["--folds", 0], ["--folds"]),
        (["--seed", -1], ["seed"]),
        (["--jobs", 0], ["--jobs"]),
        (["--splits", "missing.json"], ["missing.json"]),
        (["--save-scores"], ["--out"]),
        (["--cache", "cache", "--no-cache"], ["not both"]),
        (["--backend", "dask"], ["--scheduler"]),
    ],
)
def test_invalid_option_prints_one_error(run_failing_cli, crops_directory, options, expected):
    message = run_failing_cli("evaluate", crops_directory, *options)

    assert all(substring in message for substring in expected), message


def test_invalid_path_prints_one_error(run_failing_cli, crops_directory, model_path, tmp_path):
    probe = crops_directory / "cam_b" / "0001_01.png"

    assert "contains no images" in run_failing_cli("fit", tmp_path, "--out", model_path.with_name("other"))
    assert "missing does not exist" in run_failing_cli("evaluate", tmp_path / "missing")
    assert "is a directory" in run_failing_cli("fit", crops_directory, "--out", tmp_path)
    assert "is a file" in run_failing_cli("evaluate", crops_directory, "--out", model_path)
    assert "no.model" in run_failing_cli("query", tmp_path / "no.model", crops_directory, probe)
    assert "no.png does not exist" in run_failing_cli(
        "query", model_path, crops_directory, tmp_path / "no.png"
    )
    assert "reidfuse fit" in run_failing_cli("query", probe, crops_directory, probe)
    assert "reidfuse fit" in run_failing_cli("query", crops_directory, crops_directory, probe)


def test_output_inside_input_directory_is_rejected(run_failing_cli, crops_directory, model_path):
    for command in (
        ["evaluate", crops_directory, "--out"],
        ["evaluate", crops_directory, "--cache"],
        ["fit", crops_directory, "--out"],
        ["extract", crops_directory, "--features", "lab", "--out"],
        ["query", model_path, crops_directory, crops_directory / "cam_a", "--plot"],
    ):
        assert "would change the input" in run_failing_cli(*command, crops_directory / "new.png")


def test_too_few_persons_error_states_minimum(run_failing_cli, tmp_path):
    small_dataset = write_demo(tmp_path / "small", n_people=4)

    assert "minimum is 6" in run_failing_cli("fit", small_dataset, "--out", tmp_path / "model")
    assert "minimum" in run_failing_cli("evaluate", small_dataset)


def test_extract_output_equals_extractor_transform(run_cli, crops_directory, tmp_path):
    assert (
        run_cli(
            "extract", crops_directory, "--features", "lab,lbp,mscr", "--out", tmp_path / "x.npz"
        ).exit_code
        == 0
    )

    saved_arrays = np.load(tmp_path / "x.npz")
    assert saved_arrays["paths"][:2].tolist() == ["cam_a/0001_01.png", "cam_b/0001_01.png"]
    assert (saved_arrays["persons"][1], saved_arrays["cameras"][1]) == ("0001", "cam_b")
    paths = [crops_directory / path for path in saved_arrays["paths"]]
    np.testing.assert_array_equal(saved_arrays["lab"], LabHistogram().transform(paths), strict=True)
    np.testing.assert_array_equal(saved_arrays["lbp"], LBP().transform(paths), strict=True)
    blobs = np.split(saved_arrays["mscr"], saved_arrays["mscr_offsets"][1:-1])
    for actual, expected in zip(blobs, MSCR().transform(paths), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_query_distances_equal_saved_evaluation_scores(run_cli, crops_directory, small_preset_path, tmp_path):
    rows = ["path,person,camera,split"]
    for path in crops_directory.glob("*/*"):
        person, camera = path.name[:4], path.parent.name
        split = "train" if person <= "0016" else {"cam_a": "gallery", "cam_b": "query"}[camera]
        rows.append(f"{path},{person},{camera},{split}")
    (manifest := tmp_path / "all.csv").write_text("\n".join(rows))
    options = ["--preset", small_preset_path, "--learner", "camera-lda"]
    run_cli("evaluate", manifest, *options, "--out", tmp_path / "out", "--save-scores")
    run_cli("fit", manifest, *options, "--out", tmp_path / "model")
    probes = sorted(crops_directory.glob("cam_b/*"))[16:]

    result = run_cli("query", tmp_path / "model", crops_directory / "cam_a", *probes, "--top", 99, "--json")

    sorted_matches = [
        sorted(query_result["matches"], key=lambda match: match["path"])
        for query_result in json.loads(result.stdout)
    ]
    expected = np.load(tmp_path / "out" / "scores" / "fold-00.npz")["distances"]
    distances = [[match["distance"] for match in matches[16:]] for matches in sorted_matches]
    np.testing.assert_allclose(distances, expected, atol=0.01 * expected.std())


def test_query_prints_nearest_matches_as_json(run_cli, model_path, crops_directory, serial_workspace):
    probe, gallery = crops_directory / "cam_b" / "0003_01.png", sorted(crops_directory.glob("cam_a/*"))

    (query_result,) = json.loads(
        run_cli("query", model_path, crops_directory / "cam_a", probe, "--top", 3, "--json").stdout
    )

    distances = Matcher.load(model_path, serial_workspace).pairwise([probe], gallery)[0]
    assert query_result["probe"] == str(probe)
    assert [list(match) for match in query_result["matches"]] == [
        ["path", "person", "distance", "probability"]
    ] * 3
    assert [match["path"] for match in query_result["matches"]] == [
        gallery[index].name for index in distances.argsort()[:3]
    ]
    assert [match["person"] for match in query_result["matches"]] == [
        match["path"][:4] for match in query_result["matches"]
    ]
    probabilities = [match["probability"] for match in query_result["matches"]]
    assert 1 > probabilities[0] > probabilities[1] > probabilities[2] > 0


def test_query_rejects_impostor_and_prints_nearest_distance(
    run_cli, model_path, crops_directory, training_people, tmp_path
):
    Image.fromarray(training_people[0][1]).save(impostor := tmp_path / "impostor.png")
    genuine = crops_directory / "cam_a" / "0003_01.png"
    arguments = [
        "query",
        model_path,
        crops_directory / "cam_a",
        impostor,
        genuine,
        "--false-accept",
        0.05,
        "--top",
        1,
    ]

    query_results = json.loads(run_cli(*arguments, "--json").stdout)
    lines = run_cli(*arguments, "--plot", tmp_path / "plot.png").stdout.splitlines()

    assert [query_result["matches"][0]["accepted"] for query_result in query_results] == [False, True]
    assert "no match" in lines[0]
    assert f"{query_results[0]['matches'][0]['distance']:.3f}" in lines[3]
    with Image.open(tmp_path / "plot.png") as plot:
        assert plot.height > plot.width  # Two rows of two crops.


def test_query_pools_by_person_and_over_probes(run_cli, model_path, crops_directory):
    probes = sorted(crops_directory.glob("*/0005_*"))

    result = run_cli(
        "query", model_path, crops_directory, *probes, "--same-person", "--by-person", "--top", 99, "--json"
    )

    (query_result,) = json.loads(result.stdout)
    persons = [match["person"] for match in query_result["matches"]]
    assert (persons[0], len(persons), len(set(persons))) == ("0005", 24, 24)
    assert query_result["probes"] == [str(probe) for probe in probes]


def test_query_without_model_logs_accuracy_note(run_cli, run_failing_cli, training_people, tmp_path):
    for name, image in zip(["left", "right", "back"], training_people[0][::2], strict=False):
        Image.fromarray(image).save(tmp_path / f"{name}.png")
    arguments = ["query", "none", tmp_path, tmp_path / "right.png"]

    result = run_cli(*arguments, "--json")

    nearest_match = json.loads(result.stdout)[0]["matches"][0]
    assert nearest_match == {
        "path": "right.png",
        "person": None,
        "distance": pytest.approx(0, abs=1e-2),
        "probability": None,
    }
    assert "less accurate" in result.stderr
    assert "reidfuse fit" in run_failing_cli(*arguments, "--false-accept", 0.1)
    assert "no persons" in run_failing_cli(*arguments, "--by-person")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--top", 0], "--top"),
        (["--false-accept", 10], "between 0 and 1"),
        (["--false-accept", "nan"], "between 0 and 1"),
        (["--plot", "plot.doc"], ".png"),
    ],
)
def test_invalid_query_fails_before_extraction(
    run_failing_cli, model_path, crops_directory, tmp_path, options, expected
):
    assert expected in run_failing_cli(
        "query",
        model_path,
        crops_directory,
        crops_directory / "cam_a",
        "--cache",
        tmp_path / "cache",
        *options,
    )
    assert not (tmp_path / "cache").exists()


def test_fit_does_not_overwrite_preset_file(run_failing_cli, crops_directory, small_preset_path, tmp_path):
    preset = shutil.copy(small_preset_path, tmp_path)

    assert "would change the input" in run_failing_cli(
        "fit", crops_directory, "--preset", preset, "--out", preset
    )


def test_tilde_in_option_expands_to_home_directory(
    run_cli, crops_directory, small_preset_path, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    result = run_cli(
        "fit", crops_directory, "--preset", small_preset_path, "--out=~/model", "--cache=~/cache"
    )

    assert result.exit_code == 0 and sorted(path.name for path in tmp_path.iterdir()) == ["cache", "model"]


def test_save_scores_removes_stale_folds(run_cli, crops_directory, small_preset_path, tmp_path):
    for fold_count in 2, 1:
        run_cli(
            "evaluate",
            crops_directory,
            "--preset",
            small_preset_path,
            "--folds",
            fold_count,
            "--out",
            tmp_path,
            "--save-scores",
        )

    assert [path.name for path in (tmp_path / "scores").iterdir()] == ["fold-00.npz"]


def test_layout_option_applies_to_ambiguous_probe_directory(
    run_cli, run_failing_cli, model_path, crops_directory, tmp_path
):
    for camera, directory_name in ("cam_a", "entrance"), ("cam_b", "exit"):
        shutil.copytree(crops_directory / camera, tmp_path / directory_name)

    assert "--layout" in run_failing_cli("query", model_path, crops_directory, tmp_path)
    assert (
        run_cli("query", model_path, crops_directory, tmp_path, "--layout", "camera-folders").exit_code == 0
    )


def test_probe_layout_is_used_only_for_known_cameras(crops_directory, tmp_path):
    for directory_name in "exit", "downloads":
        shutil.copytree(crops_directory / "cam_a", tmp_path / directory_name)

    assert (
        select_probe_layout([tmp_path / "exit"], "camera-folders", {"entrance", "exit"}) == "camera-folders"
    )
    assert select_probe_layout([tmp_path / "downloads"], "camera-folders", {"entrance", "exit"}) is None


def test_internal_value_error_is_not_reported_as_input_error(monkeypatch):
    monkeypatch.setattr("reidfuse.pipeline.registry.list_method_names", int)

    with pytest.raises(ValueError, match="invalid literal"):
        main(["list"])


def test_only_options_of_the_running_command_replace_parameter_names():
    message = "Set `top`, `n_folds` or `skip_unreadable=True`, or run `reidfuse fit`."

    assert replace_parameter_names(message, ["query", "fit"]) == (
        "Set --top, `n_folds` or --skip-unreadable, or run `reidfuse fit`."
    )
