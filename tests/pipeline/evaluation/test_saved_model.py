import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from reidfuse.data import InputError, make_folds, read_dataset, read_image
from reidfuse.pipeline import Matcher, evaluate


def test_saved_scores_equal_pairwise_distances(
    run_cli, crops_directory, model_path, serial_workspace, tmp_path
):
    options = ["--model", model_path, "--folds", 2, "--out", tmp_path, "--save-scores", "--json"]

    result = json.loads(run_cli("evaluate", crops_directory, *options).stdout)

    scores = np.load(tmp_path / "scores" / "fold-01.npz")
    probes, gallery = (
        [crops_directory / path for path in scores[f"{role}_paths"]] for role in ("probe", "gallery")
    )
    matcher = Matcher.load(model_path, serial_workspace)
    expected = matcher.pairwise(probes, gallery, scores["probe_cameras"], scores["gallery_cameras"])
    np.testing.assert_allclose(scores["distances"], expected, atol=1e-4)
    assert result["folds"][1]["rank1"] == np.mean(expected.argmin(axis=1) == np.arange(12))
    assert result["folds"][1]["test_persons"] == scores["probe_persons"].tolist()
    assert [group["weight"] for group in result["groups"]] == matcher.weights_[matcher.weights_ > 0].tolist()
    assert "Model small.model" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_model_and_preset_are_tested_on_same_folds(crops_directory, model_path, small_preset_path):
    results = (
        evaluate(crops_directory, model=model_path, folds=2, jobs=1),
        evaluate(crops_directory, small_preset_path, folds=2, jobs=1),
    )

    for key in "train_persons", "test_persons", "test_digest":
        assert results[0].folds[1][key] == results[1].folds[1][key] != results[1].folds[0][key]


@pytest.fixture
def write_test_split(crops_directory, tmp_path):
    """A function that writes a manifest with two probes and no training split."""

    def write_manifest(additional_image):
        Image.fromarray(additional_image).save(tmp_path / "renamed.bmp")
        rows = ["path,person,camera,split", "renamed.bmp,x,cam_a,gallery"]
        for camera, split in ("cam_b", "query"), ("cam_a", "gallery"):
            rows += [
                f"{crops_directory}/{camera}/000{person}_01.png,{person},{camera},{split}"
                for person in (1, 2)
            ]
        (tmp_path / "test.csv").write_text("\n".join(rows))
        return tmp_path / "test.csv"

    return write_manifest


def test_dataset_without_training_split_is_one_fold(write_test_split, crops_directory, model_path):
    result = evaluate(
        write_test_split(read_image(crops_directory / "cam_a/0003_01.png")), model=model_path, jobs=1
    )

    assert (len(result.folds), len(result.cmc)) == (1, 3)
    assert "In a fold: 2 probes, 3 gallery images." in result.notes


def test_training_image_is_rejected_under_any_name(
    run_failing_cli, write_test_split, training_people, model_path
):
    message = run_failing_cli("evaluate", write_test_split(training_people[0][7]), "--model", model_path)

    assert "fitted on 1 of the 5 test images ('renamed.bmp')" in message


def test_only_test_split_must_exclude_training_images(crops_directory, small_preset_path, serial_workspace):
    dataset = read_dataset(crops_directory)
    rows = make_folds(dataset)[0][0].train
    matcher = Matcher(small_preset_path, workspace=serial_workspace)
    matcher.fit([dataset.records[row] for row in rows], dataset.persons[rows], dataset.cameras[rows])

    result = evaluate(dataset, model=matcher, folds=1, jobs=1)

    assert result.cmc == evaluate(dataset, small_preset_path, folds=1, jobs=1).cmc
    with pytest.raises(InputError, match="was fitted on"):
        evaluate(dataset, model=matcher, folds=2, jobs=1)


def test_model_without_digests_is_scored_with_note(crops_directory, model_path):
    matcher = Matcher.from_model(replace(Matcher.load(model_path).model_, training_digests=None))

    notes = evaluate(crops_directory, model=matcher, folds=1, jobs=1).notes

    assert any("does not identify its training images" in note for note in notes)


def test_shared_camera_names_are_reported_in_any_case(crops_directory, training_people, serial_workspace):
    images, persons, cameras = training_people
    matcher = Matcher("fast", workspace=serial_workspace).fit(images, persons, np.strings.upper(cameras))

    notes = evaluate(crops_directory, model=matcher, folds=1, jobs=1).notes

    assert any("fitted on cameras named 'cam_a', 'cam_b'" in note for note in notes)


def test_fitting_options_are_rejected(run_failing_cli, crops_directory, model_path):
    message = run_failing_cli(
        "evaluate", crops_directory, "--model", model_path, "--preset", "fast", "--labels", "none"
    )

    assert "With --model, nothing is fitted. Omit --preset, --labels." in message
