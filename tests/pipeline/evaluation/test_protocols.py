from collections import Counter
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_curve

from reidfuse.data import Dataset, InputError, Record, make_folds, read_dataset, read_image
from reidfuse.pipeline import evaluate
from reidfuse.pipeline.evaluation.breakdowns import measure_accept_rates
from reidfuse.pipeline.evaluation.units import Units, assign_unit_ids


@pytest.fixture(scope="module")
def dataset(crops_directory, tmp_path_factory):
    """12 persons in three cameras, with one, two and three images."""
    directory, rng = tmp_path_factory.mktemp("shots"), np.random.default_rng(0)
    for person, camera in product(range(1, 13), range(1, 4)):
        pixels = read_image(crops_directory / f"cam_{'aba'[camera - 1]}/{person:04}_01.png")
        (directory / f"p{person}").mkdir(exist_ok=True)
        for image_index in range(camera):
            noisy_pixels = (pixels * rng.uniform(0.5, 1, 3)).astype(np.uint8)
            Image.fromarray(noisy_pixels).save(directory / f"p{person}/c{camera}_{image_index}.bmp")
    return read_dataset(directory)


@pytest.fixture
def evaluate_fold(dataset, small_preset_path, tmp_path, monkeypatch):
    """A function that returns the evaluation of one fold and its saved scores."""
    monkeypatch.setattr("reidfuse.pipeline.evaluation.report.write_report", lambda *_: None)

    def run_evaluation(**options):
        options |= {"folds": 1, "jobs": 1, "out": tmp_path, "save_scores": True}
        return evaluate(dataset, small_preset_path, **options), dict(np.load(tmp_path / "scores/fold-00.npz"))

    return run_evaluation


@pytest.mark.parametrize("max_block_pairs", [1, 100, 10**6])
def test_pooled_distance_is_mean_of_image_distances(evaluate_fold, monkeypatch, max_block_pairs):
    image_scores = evaluate_fold()[1]
    monkeypatch.setattr("reidfuse.pipeline.matching.model.MAX_BLOCK_PAIRS", max_block_pairs)

    result, scores = evaluate_fold(pool="tracks", rerank=True)

    probe_masks, gallery_masks = (
        (scores[f"{role}_persons"][:, None] == image_scores[f"{role}_persons"])
        & (scores[f"{role}_cameras"][:, None] == image_scores[f"{role}_cameras"])
        for role in ("probe", "gallery")
    )
    expected = [
        [image_scores["distances"][probe_mask][:, gallery_mask].mean() for gallery_mask in gallery_masks]
        for probe_mask in probe_masks
    ]
    np.testing.assert_allclose(scores["distances"], expected, atol=1e-4)
    assert scores["distances"].shape == (6, 12) and len(result.reranked["cmc"]) == 12
    nearest_persons = scores["gallery_persons"][np.argmin(expected, axis=1)]
    assert result.rank1 == np.mean(nearest_persons == scores["probe_persons"])


def test_units_separate_tracks_cameras_and_distractors(tmp_path):
    record = Record(tmp_path, "a", "anna", "door")
    distractor = replace(record, person="0000", is_distractor=True)
    tracked_records = [
        replace(record, track="1"),
        replace(record, track="2"),
        replace(record, track="1", camera="hall"),
    ]
    records = [record, distractor, distractor, *tracked_records, tracked_records[0], record]

    units = Units.from_rows(np.arange(8), assign_unit_ids(Dataset(records, "manifest")))

    unit_rows = [rows.tolist() for rows in np.split(units.rows, units.offsets[1:-1])]
    assert unit_rows == [[0, 7], [1], [2], [3, 6], [4], [5]]


def test_single_shot_keeps_one_test_image_of_each_person_in_each_camera(dataset):
    folds, single_shot_folds = (
        make_folds(dataset, single_shot=single_shot)[0] for single_shot in (False, True)
    )

    for (fold, single_shot_fold), role in product(
        zip(folds, single_shot_folds, strict=True), ("probes", "gallery")
    ):
        all_counts, counts = (
            Counter(zip(dataset.persons[rows], dataset.cameras[rows], strict=True))
            for rows in (getattr(fold, role), getattr(single_shot_fold, role))
        )
        assert counts == dict.fromkeys(all_counts, 1)
        np.testing.assert_array_equal(single_shot_fold.train, fold.train)
    test_rows = {row for fold in single_shot_folds for row in (*fold.probes, *fold.gallery)}
    assert len(test_rows) > 12 * 3  # Each fold draws its own images.


def test_invalid_protocol_options_are_rejected(dataset):
    with pytest.raises(InputError, match="does not have two cameras"):
        evaluate(replace(dataset, cameras=None), features="lab", single_shot=True, jobs=1)
    with pytest.raises(InputError, match="images or tracks, got 'persons'"):
        evaluate(dataset, features="lab", pool="persons", jobs=1)


def test_camera_pairs_match_saved_scores(evaluate_fold):
    result, scores = evaluate_fold(probe_camera="c2")

    expected = []
    for camera in "c1", "c3":
        columns = scores["gallery_cameras"] == camera
        nearest_persons = scores["gallery_persons"][columns][scores["distances"][:, columns].argmin(axis=1)]
        expected.append(("c2", camera, 12, np.mean(nearest_persons == scores["probe_persons"])))
    assert [tuple(pair.values()) for pair in result.camera_pairs] == expected


def test_pair_accept_rates_match_roc_curve(evaluate_fold):
    result, scores = evaluate_fold(probe_camera="c2")

    is_genuine = scores["probe_persons"][:, None] == scores["gallery_persons"]
    false_accepts, true_accepts, _ = roc_curve(is_genuine.ravel(), -scores["distances"].ravel())
    assert result.accept_rates[0]["pair_true_accept"] is None  # There are 240 impostor pairs.
    for rates in result.accept_rates[1:]:
        expected = true_accepts[false_accepts <= rates["false_accept"]].max()
        assert rates["pair_true_accept"] == pytest.approx(expected)


def test_search_true_accept_needs_rank_1_and_threshold():
    match_distances, impostor_distances = np.array([1.2, 1.5, 2.5, 0.1, np.inf]), np.arange(1.0, 6)
    scores = SimpleNamespace(
        fused=SimpleNamespace(ranks=np.array([2, 1, 1, 1])),
        has_match=np.isfinite(match_distances),
        match_distances=match_distances,
        impostor_distances=impostor_distances,
        genuine_scores=match_distances[:4],
        impostor_scores=impostor_distances,
    )

    rates = measure_accept_rates([scores])[-1]  # The first probe is under the threshold 2, at rank 2.

    assert rates == {"false_accept": 0.2, "pair_true_accept": 3 / 4, "search_true_accept": 2 / 4}


def test_fuse_trains_on_saved_scores(evaluate_fold, run_cli, tmp_path):
    scores, path = evaluate_fold()[1], tmp_path / "scores/fold-00.npz"

    assert run_cli("fuse", path, path, "--out", tmp_path / "fused.npz").exit_code == 0

    fused_arrays = np.load(tmp_path / "fused.npz")
    np.testing.assert_array_equal(
        fused_arrays["distances"].argsort(axis=1), scores["distances"].argsort(axis=1)
    )
    np.testing.assert_array_equal(fused_arrays["probe_cameras"], scores["probe_cameras"])
