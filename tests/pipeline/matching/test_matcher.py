import numpy as np
import pytest
from PIL import Image

from reidfuse.data import draw_people, read_dataset
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import Matcher, Workspace, load_preset


@pytest.fixture(scope="module")
def held_out_people():
    return draw_people(100, seed=2)


@pytest.fixture
def matcher(model_path, serial_workspace):
    return Matcher.load(model_path, serial_workspace)


@pytest.fixture(scope="module")
def camera_matcher(tmp_path_factory):
    """A saved and reloaded matcher that is adapted to two cameras."""
    path, workspace = tmp_path_factory.mktemp("camera_model") / "model", Workspace(jobs=1, cache=False)
    preset = load_preset(features="lab,lbp", learner="camera-lda")
    Matcher(preset, workspace=workspace).fit(*draw_people(90, seed=1)).save(path)
    return Matcher.load(path, workspace)


def test_pair_distance_is_batch_independent(matcher, held_out_people):
    images = held_out_people[0]

    (single_match,) = matcher.index(images[:1]).search(images[1:2])[0]
    batch_results = matcher.index(images).search(images[1:71], top=300)

    (batch_match,) = (match for match in batch_results[0] if match.index == 0)
    assert (len(batch_results), len(batch_results[0])) == (70, 200)
    assert batch_match.distance == pytest.approx(single_match.distance, abs=1e-4)


def test_false_accept_rate_is_near_target(camera_matcher, held_out_people):
    images, _, cameras = held_out_people
    distances = camera_matcher.pairwise(images[1::2], images[::2], cameras[1::2], cameras[::2])

    for gallery_size in 10, 50:
        permutations = [np.random.default_rng(seed).permutation(100) for seed in range(50)]
        nearest_distances = np.array(
            [
                distances[np.ix_(permutation[gallery_size:], permutation[:gallery_size])].min(axis=1)
                for permutation in permutations
            ]
        )
        assert 0.03 < (nearest_distances < camera_matcher.threshold(0.1, gallery_size)).mean() < 0.25


def test_false_accept_rate_holds_for_same_camera_impostors(camera_matcher, held_out_people):
    images, _, cameras = (column[::2] for column in held_out_people)
    matcher = camera_matcher.index(images[:50], cameras=cameras[:50])

    nearest_matches = [
        match for (match,) in matcher.search(images[50:], cameras[50:], top=1, false_accept=0.1)
    ]

    assert 0.02 < np.mean([match.accepted for match in nearest_matches]) < 0.2
    assert matcher.model_.camera_offset.value > 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("camera_count", [2, 3, 5, 12])
def test_thresholds_are_finite_for_minimum_training_set(camera_count, held_out_people, serial_workspace):
    cameras = np.arange(12) % camera_count
    matcher = Matcher(load_preset(features="lab", learner="camera-lda"), workspace=serial_workspace)
    matcher.fit(held_out_people[0][:12], held_out_people[1][:12], cameras)

    assert np.isfinite(
        [matcher.threshold(0.1, 10, same_camera=same_camera_count) for same_camera_count in (None, 0, 4, 10)]
    ).all()


def test_unknown_cameras_use_camera_free_threshold(camera_matcher, held_out_people):
    matcher = camera_matcher
    images, _, cameras = (column[:80] for column in held_out_people)
    thresholds = {cameras_known: matcher.threshold(0.9, 1, cameras_known) for cameras_known in (True, False)}

    def uses_threshold(cameras_known, gallery_cameras, probe_cameras):
        # A gallery of one image has no impostor sample, so the fitted threshold applies unchanged.
        matcher.index(images[:1], cameras=gallery_cameras)
        results = matcher.search(images[1::2], probe_cameras, false_accept=0.9)
        return all(match.accepted == (match.distance < thresholds[cameras_known]) for (match,) in results)

    assert matcher.cameras_ == ["cam_a", "cam_b"]
    assert uses_threshold(True, cameras[:1], cameras[1::2])
    assert not uses_threshold(False, cameras[:1], cameras[1::2])
    assert uses_threshold(False, None, cameras[1::2]) and uses_threshold(False, cameras[:1], ["roof"] * 40)


def test_paths_pil_images_and_arrays_give_equal_distances(matcher, crops_directory):
    paths = sorted(crops_directory.glob("cam_a/*"))[:3]
    pil_images = [Image.open(path).convert("RGB") for path in paths]

    expected = matcher.pairwise(paths, paths)

    np.testing.assert_array_equal(matcher.pairwise(pil_images, map(np.asarray, pil_images)), expected)


def test_pooling_takes_gallery_minimum_and_probe_mean(matcher, held_out_people):
    gallery, persons, probes = held_out_people[0][:20], held_out_people[1][:20], held_out_people[0][20:23]
    person_distances = matcher.pairwise(probes, gallery).mean(axis=0).reshape(10, 2).min(axis=1)

    (matches,) = matcher.index(gallery, persons).search(probes, top=4, by_person=True, same_person=True)

    assert [match.person for match in matches] == persons[::2][person_distances.argsort()[:4]].tolist()
    assert [match.distance for match in matches] == pytest.approx(np.sort(person_distances)[:4], abs=1e-4)


def test_none_nan_and_empty_string_are_missing_persons(matcher, held_out_people):
    matcher.index(held_out_people[0][:5], [None, np.nan, np.nan, "", 7])

    assert matcher.index_.persons == [None, None, None, None, "7"]
    assert len(set(matcher.index_.person_ids)) == 5


def test_small_gallery_starts_no_workers(model_path, held_out_people, monkeypatch):
    monkeypatch.setattr("reidfuse.pipeline.runtime.workspace.Parallel", None)
    # The high limit makes the test independent of CPU speed.
    monkeypatch.setattr("reidfuse.pipeline.features.extraction.MIN_PARALLEL_SECONDS", 1000)

    matcher = Matcher.load(model_path, Workspace(jobs=2, cache=False)).index(held_out_people[0][:100])

    assert matcher.search(held_out_people[0][7:8])[0][0].index == 7


def test_untrained_matcher_rank1_exceeds_chance(held_out_people, serial_workspace):
    distances = Matcher.untrained(serial_workspace).pairwise(
        held_out_people[0][1:40:2], held_out_people[0][:40:2]
    )

    assert (distances.argmin(axis=1) == np.arange(20)).mean() >= 0.2


def test_invalid_calls_raise_input_error(matcher, small_preset_path, held_out_people):
    images, persons, _ = held_out_people
    calls = {
        "not fitted": lambda: Matcher(small_preset_path).pairwise(images[:1], images[:1]),
        "Call index": lambda: matcher.search(images[:1]),
        "a single image": lambda: matcher.index(images[0]),
        "`seed`": lambda: Matcher(small_preset_path, seed="1"),
        "`jobs`": lambda: Workspace(jobs=1.5),
        "`preset`": lambda: Matcher(None),
        "at least one": lambda: matcher.index([]),
        "`tracks`": lambda: matcher.fit(images[:20], tracks=persons[:19]),
        "`top`": lambda: Matcher.untrained().index(images[:2]).search(images[:1], top=2.0),
        "one label for each": lambda: matcher.fit(images[:20], persons[:19]),
    }
    for message, call in calls.items():
        with pytest.raises(InputError, match=message):
            call()


def test_thresholds_and_probabilities_are_calibrated_on_viper(shared_directory, serial_workspace):
    # The calibration comes from metrics fitted on fewer persons, so it holds only if their scale is stable.
    dataset, rng = read_dataset(shared_directory / "data" / "VIPeR", check=False), np.random.default_rng(7)
    images, persons, cameras = np.array(dataset.records), dataset.persons, dataset.cameras
    is_training = np.isin(persons, rng.permutation(np.unique(persons))[:316])
    is_probe, is_gallery = (~is_training & (cameras == name) for name in ("cam_b", "cam_a"))
    matcher = Matcher("fast", workspace=serial_workspace).fit(
        images[is_training], persons[is_training], cameras[is_training]
    )

    distances = matcher.pairwise(images[is_probe], images[is_gallery], cameras[is_probe], cameras[is_gallery])

    for gallery_size in 30, 150:
        permutations = [rng.permutation(316) for _ in range(100)]
        nearest_distances = np.array(
            [
                distances[np.ix_(permutation[gallery_size:], permutation[:gallery_size])].min(axis=1)
                for permutation in permutations
            ]
        )
        assert 0.05 < (nearest_distances < matcher.threshold(0.1, gallery_size)).mean() < 0.2
    is_genuine, probabilities = np.eye(316).ravel(), matcher.calibration_.probability(distances).ravel()
    errors = np.where(is_genuine, 0.5 / 316, 0.5 / (316 * 315)) * (probabilities - is_genuine)
    assert np.abs(np.bincount((10 * probabilities).astype(int), errors)).sum() < 0.05
