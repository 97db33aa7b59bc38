import json
import os
import subprocess
import sys

import numpy as np
import pytest

from reidfuse.data import MIN_TRAINING_PERSONS, InputError, make_folds, read_dataset, select_training_rows

PERSONS = [f"{number:03d}" for number in range(15)] + ["é"]
SPLITS = [{"train": PERSONS[:8], "test": PERSONS[8:]}, {"train": PERSONS[8:], "test": PERSONS[:3]}]


@pytest.fixture
def make_camera_dataset(write_tree):
    def read_camera_dataset(*cameras, persons=PERSONS):
        return read_dataset(
            write_tree(f"{camera}/{person}_1.png" for camera in cameras for person in persons)
        )

    return read_camera_dataset


@pytest.fixture
def make_fixed_split_dataset(write_tree):
    def read_split_dataset(query_persons, gallery_persons):
        train_names = [
            f"train/{person}/{image_number}.png" for person in PERSONS[:6] for image_number in "12"
        ]
        return read_dataset(
            write_tree(
                [
                    *train_names,
                    *(f"query/{person}/1.png" for person in query_persons),
                    *(f"gallery/{person}/2.png" for person in gallery_persons),
                ]
            )
        )

    return read_split_dataset


@pytest.fixture
def write_splits(tmp_path):
    def write_splits_file(content):
        path = tmp_path / "splits.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    return write_splits_file


def get_training_rows(dataset, **fold_options):
    return [fold.train.tolist() for fold in make_folds(dataset, **fold_options)[0]]


def test_random_partitions_depend_only_on_seed(make_camera_dataset, tmp_path):
    dataset = make_camera_dataset("c1", "c2")
    training_rows = get_training_rows(dataset)
    assert len({tuple(rows) for rows in training_rows}) == 10
    assert get_training_rows(dataset, n_folds=3) == training_rows[:3]
    assert get_training_rows(dataset, seed=1) != training_rows

    child_script = (
        "import sys; from reidfuse.data import make_folds, read_dataset;"
        "print(make_folds(read_dataset(sys.argv[1]))[0][9].train.tolist())"
    )
    command = [sys.executable, "-c", child_script, tmp_path / "data"]
    assert (
        json.loads(subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": "7"}))
        == training_rows[9]
    )


def test_probe_camera_defaults_to_second_in_natural_order(make_camera_dataset):
    dataset = make_camera_dataset("c10", "c2")
    for probe_camera, expected_camera in [(None, "c10"), ("C2", "c2")]:
        fold = make_folds(dataset, probe_camera=probe_camera)[0][0]
        assert (
            set(dataset.cameras[fold.probes]) == {expected_camera}
            and expected_camera not in dataset.cameras[fold.gallery]
        )
    with pytest.raises(InputError, match="Choose from: c2, c10"):
        make_folds(dataset, probe_camera="c3")


def test_each_person_has_one_probe_camera_among_three(make_camera_dataset):
    dataset = make_camera_dataset("c1", "c2", "c3")
    for fold in make_folds(dataset)[0]:
        test_persons = sorted(set(PERSONS) - set(dataset.persons[fold.train]))
        assert dataset.persons[fold.probes].tolist() == test_persons
        assert dataset.persons[fold.gallery].tolist() == sorted(test_persons * 2)


def test_unmatched_probes_are_kept_and_counted(make_fixed_split_dataset):
    (fold,), notes = make_folds(make_fixed_split_dataset("abcdefghij", "abcdefg"))
    assert len(fold.probes) == 10 and "3 of 10 probes" in notes[-1]


def test_no_matched_probe_raises_with_probe_and_gallery_labels(make_fixed_split_dataset):
    with pytest.raises(InputError, match="probe persons are '7', '8'; the gallery persons are '07', '08'"):
        make_folds(make_fixed_split_dataset(["7", "8"], ["07", "08"]))


def test_fixed_split_rejects_train_test_overlap(make_fixed_split_dataset):
    with pytest.raises(InputError, match="'002' both in train and in query"):
        make_folds(make_fixed_split_dataset(["002"], ["002"]))


def test_probe_duplicate_is_excluded_from_gallery(make_fixed_split_dataset, tmp_path):
    make_fixed_split_dataset("a", "a")
    (tmp_path / "data/gallery/a/link.png").symlink_to(tmp_path / "data/query/a/1.png")
    dataset = read_dataset(tmp_path / "data")
    (fold,), notes = make_folds(dataset)
    assert [dataset.records[row].name for row in fold.gallery] == ["gallery/a/2.png"]
    assert "from the gallery as probes: 1 image" in notes[-1]


def test_too_few_persons_raises_with_minimum(make_camera_dataset):
    dataset = make_camera_dataset("c1", "c2", persons=PERSONS[: MIN_TRAINING_PERSONS - 1])
    with pytest.raises(InputError, match=r"5 people .* minimum is 6, so 12"):
        make_folds(dataset)
    assert select_training_rows(dataset).tolist() == list(range(10))
    assert len(make_folds(make_camera_dataset("c1", "c2", persons=PERSONS[:12]))[0]) == 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_splits_file_selects_persons(make_camera_dataset, write_splits, encoding):
    dataset = make_camera_dataset("c1", "c2")
    path = write_splits(
        json.dumps(SPLITS, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    )
    first_fold, second_fold = make_folds(dataset, splits=path)[0]
    assert dataset.persons[first_fold.probes].tolist() == PERSONS[8:]
    assert dataset.persons[second_fold.gallery].tolist() == PERSONS[:3]
    assert get_training_rows(dataset, splits=path, n_folds=1) == [list(range(16))]
    with pytest.raises(InputError, match="has 2 splits"):
        make_folds(dataset, splits=path, n_folds=3)


def test_splits_file_overrides_fixed_split(write_tree, write_splits):
    split_names = {(True, 1): "train", (True, 2): "train", (False, 1): "gallery", (False, 2): "query"}
    file_names = [
        f"{split_names[person in PERSONS[:8], camera]}/{person}_c{camera}_1.png"
        for person in PERSONS
        for camera in (1, 2)
    ]
    dataset = read_dataset(write_tree(file_names))
    first_fold, second_fold = make_folds(dataset, splits=write_splits(SPLITS))[0]
    assert (first_fold.probes.tolist(), second_fold.probes.tolist()) == (list(range(17, 32, 2)), [1, 3, 5])


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ([{"train": PERSONS[:9], "test": PERSONS[8:]}], "split 1 has '008' in both"),
        ([SPLITS[0], {"train": PERSONS[:8], "test": ["zed"]}], "split 2 has an unknown person .*'zed'"),
        ([{"train": [0, 1], "test": [2]}], "'0', '1'.*leading zeros"),
        ([{"train": PERSONS[:5], "test": PERSONS[8:]}], "5 people .* minimum is 6"),
        ([{"train": PERSONS[:8]}], "no list of persons under 'test'"),
        ([["000"]], "no list of persons under 'train'"),
        ({}, "no list of splits"),
        (b"[{]", "not valid JSON.*line 1"),
        pytest.param(b"[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_invalid_splits_file_raises(make_camera_dataset, write_splits, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        make_folds(make_camera_dataset("c1", "c2"), splits=write_splits(content))


def test_corrupt_splits_file_returns_folds_or_raises_with_path(
    make_camera_dataset, write_splits, corrupt_bytes
):
    dataset, rng = make_camera_dataset("c1", "c2"), np.random.default_rng(0)
    outcomes = set()
    for _ in range(200):
        path = write_splits(corrupt_bytes(json.dumps(SPLITS).encode(), rng))
        try:
            folds, _ = make_folds(dataset, splits=path)
        except InputError as error:
            assert "splits.json" in str(error)
            outcomes.add("error")
        else:
            assert not set(folds[0].train) & set(folds[0].probes)
            outcomes.add("folds")
    assert outcomes == {"error", "folds"}


@pytest.fixture
def make_manifest_dataset(write_tree):
    """Read a manifest with one generated image for each row of labels."""

    def read_manifest_dataset(header, rows):
        directory = write_tree(f"{index}.png" for index in range(len(rows)))
        lines = [f"path,{header}", *(f"{index}.png,{row}" for index, row in enumerate(rows))]
        (directory / "list.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_dataset(directory / "list.csv")

    return read_manifest_dataset


def test_unlabelled_rows_are_in_every_training_set_and_no_test_set(make_manifest_dataset, write_splits):
    labelled_rows = [f"{person},{camera}," for person in PERSONS for camera in ("door", "hall")]
    dataset = make_manifest_dataset(
        "person,camera,track", [*labelled_rows, "-1,door,", "-2.0,yard,", ",hall,4", ",,"]
    )
    unlabelled_rows = set(np.flatnonzero(dataset.persons == ""))
    assert len(unlabelled_rows) == 4 and len(select_training_rows(dataset)) == 36
    for fold in make_folds(dataset)[0] + make_folds(dataset, splits=write_splits(SPLITS))[0]:
        assert unlabelled_rows <= set(fold.train)
        assert unlabelled_rows.isdisjoint([*fold.probes, *fold.gallery])
        assert set(dataset.cameras[fold.probes]) == {"hall"}


def test_unlabelled_rows_of_test_track_are_excluded_from_training(make_manifest_dataset):
    rows = [f"{label},{camera},{person}" for person in PERSONS for camera in "ab" for label in (person, "")]
    dataset = make_manifest_dataset("person,camera,track", rows)
    for fold in make_folds(dataset)[0]:
        assert len(fold.train) == 32 and set(dataset.tracks[fold.train]).isdisjoint(
            dataset.tracks[fold.probes]
        )


def test_fixed_split_accepts_only_unlabelled_training_rows(make_manifest_dataset):
    dataset = make_manifest_dataset("person,split", [",train", ",", "-1,gallery", "a,query", "a,gallery"])
    (fold,), _ = make_folds(dataset)
    assert [dataset.records[row].name for row in fold.train] == ["0.png", "1.png"]
    assert select_training_rows(dataset).tolist() == fold.train.tolist() and len(fold.gallery) == 1


def test_evaluation_without_persons_raises(make_manifest_dataset):
    with pytest.raises(InputError, match="no person labels"):
        make_folds(make_manifest_dataset("camera,track", ["a,1", "b,1"]))


def test_probe_and_gallery_tracks_are_disjoint_without_cameras(make_manifest_dataset):
    dataset = make_manifest_dataset(
        "person,track", [f"{person},{person}{track_suffix}" for person in PERSONS for track_suffix in "aabb"]
    )
    for fold in make_folds(dataset)[0]:
        assert len(fold.probes) == len(fold.gallery) == 16
        assert set(dataset.tracks[fold.probes]).isdisjoint(dataset.tracks[fold.gallery])


@pytest.mark.parametrize("distractor_directory", ["0000", "distractors"])
def test_query_and_gallery_without_train_use_random_partitions(write_tree, distractor_directory):
    file_names = [f"{split}/p{person}/1.png" for split in ("query", "gallery") for person in PERSONS]
    dataset = read_dataset(
        write_tree([*file_names, *(f"gallery/{distractor_directory}/{index}.png" for index in range(3))])
    )
    folds, _ = make_folds(dataset)
    assert [(len(fold.train), len(fold.probes), len(fold.gallery)) for fold in folds] == [(16, 8, 11)] * 10
    assert len(select_training_rows(dataset)) == 32
    (fold,), _ = make_folds(dataset, needs_training=False)
    assert (len(fold.train), len(fold.probes), len(fold.gallery)) == (0, 16, 19)


def test_copy_of_probe_is_excluded_from_gallery(make_fixed_split_dataset, tmp_path):
    make_fixed_split_dataset("a", "a")
    (tmp_path / "data/query/a/1.png").copy(tmp_path / "data/gallery/a/3.png")
    dataset = read_dataset(tmp_path / "data")
    assert [dataset.records[row].name for row in make_folds(dataset)[0][0].gallery] == ["gallery/a/2.png"]
