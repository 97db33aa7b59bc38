"""Check the fold sizes of each public dataset, using empty files with the dataset's file names."""

import numpy as np
import pytest

from reidfuse.data import make_folds, read_dataset, read_images, select_training_rows


@pytest.fixture
def create_and_read_dataset(tmp_path):
    def read_empty_files(file_names):
        for file_name in file_names:
            (tmp_path / "release" / file_name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "release" / file_name).touch()
        dataset = read_dataset(tmp_path, check=False)
        return dataset, make_folds(dataset)[0]

    return read_empty_files


def get_fold_sizes(dataset, folds):
    """Return the counts of training persons, probes and gallery images, which must be equal in all folds."""
    (fold_sizes,) = {
        (len(set(dataset.persons[fold.train])), len(fold.probes), len(fold.gallery)) for fold in folds
    }
    return fold_sizes


def test_viper_fold_sizes(create_and_read_dataset):
    dataset, folds = create_and_read_dataset(
        f"cam_{camera}/{person:03d}_{angle}.bmp"
        for person in range(632)
        for camera, angle in [("a", 0), ("b", 90)]
    )
    assert (dataset.layout, len(folds), get_fold_sizes(dataset, folds)) == ("viper", 10, (316, 316, 316))
    assert set(dataset.cameras[folds[0].probes]) == {"cam_b"}


def test_real_viper_fold_sizes_with_published_splits(shared_directory):
    dataset = read_dataset(shared_directory / "data" / "VIPeR")
    folds, _ = make_folds(dataset, splits=shared_directory / "data" / "viper-splits.json")
    assert (dataset.layout, len(folds), get_fold_sizes(dataset, folds)) == ("viper", 10, (316, 316, 316))
    assert dataset.records[0].name == "cam_a/000_45.bmp"


def test_cuhk01_fold_sizes(create_and_read_dataset):
    dataset, folds = create_and_read_dataset(
        f"campus/{person:04d}{image_number:03d}.png"
        for person in range(1, 972)
        for image_number in range(1, 5)
    )
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("cuhk01", (485, 972, 972))
    assert dataset.persons[0] == "0001"
    assert dataset.cameras[:4].tolist() == ["cam_a", "cam_a", "cam_b", "cam_b"]


def test_3dpes_fold_sizes(create_and_read_dataset):
    file_names = [
        f"RGB/{person}_{person % 7}_FRAME_{frame}_RGB.bmp"
        for person in range(1, 193)
        for frame in (8, 26, 104)
    ]
    dataset, folds = create_and_read_dataset([*file_names, "MASK/1_1_FRAME_8_MASK.bmp"])
    assert (dataset.layout, dataset.cameras, get_fold_sizes(dataset, folds)) == ("3dpes", None, (96, 192, 96))
    assert len(set(dataset.persons[folds[0].gallery])) == 96


def test_caviar4reid_fold_sizes(create_and_read_dataset):
    file_names = (
        f"{person:04d}{image_number:03d}.jpg"
        for person in range(1, 73)
        for image_number in range(1, 21 if person <= 50 else 11)
    )
    dataset, folds = create_and_read_dataset(file_names)
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("caviar4reid", (36, 250, 360))
    assert "22 people in one camera only" in dataset.notes[-1]


def test_prid2011_fold_sizes(create_and_read_dataset):
    file_names = [
        f"single_shot/cam_{camera}/person_{person:04d}.png"
        for camera, person_count in [("a", 385), ("b", 749)]
        for person in range(1, person_count + 1)
    ]
    dataset, folds = create_and_read_dataset([*file_names, "multi_shot/cam_a/person_0001/0001.png"])
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("prid2011", (100, 100, 649))
    assert set(dataset.cameras[folds[0].probes]) == {"cam_a"}
    assert max(dataset.persons[folds[0].probes]) <= "0200"
    assert len(select_training_rows(dataset)) == 400


def test_prid450s_fold_sizes(create_and_read_dataset):
    file_names = (
        f"cam_{camera}/{file_prefix}_{person:04d}.png"
        for camera in "ab"
        for file_prefix in ("img", "man", "auto")
        for person in range(1, 451)
    )
    dataset, folds = create_and_read_dataset(file_names)
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("prid450s", (225, 225, 225))


def test_market1501_fold_sizes(create_and_read_dataset, tmp_path):
    def make_file_names(directory, persons, cameras):
        return [f"{directory}/{person}_c{camera}s1_000451_03.jpg" for person in persons for camera in cameras]

    dataset, folds = create_and_read_dataset(
        [
            *make_file_names(
                "bounding_box_train", [f"{person_number:04d}" for person_number in range(10, 18)], (1, 2, 3)
            ),
            *make_file_names("query", ["0001", "0002"], (1, 2)),
            *make_file_names("bounding_box_test", ["-1", "0000", "0001", "0002"], (1, 2, 6)),
            *make_file_names("gt_bbox", ["0001"], (1,)),
            "query/0001_c3s1_000001_00.jpg.jpg",
            "query/Thumbs.db",
        ]
    )
    assert (dataset.layout, len(folds), get_fold_sizes(dataset, folds)) == ("market1501", 1, (8, 5, 9))
    assert set(dataset.persons[folds[0].gallery]) == {"0000", "0001", "0002"}
    np.testing.assert_array_equal(select_training_rows(dataset), folds[0].train)

    gallery_dataset = read_images([tmp_path / "release" / "bounding_box_test"], check=False)
    assert set(gallery_dataset.persons) == {"", "0000", "0001", "0002"}
    assert set(gallery_dataset.cameras) == {"c1", "c2", "c6"}
    assert (
        len(select_training_rows(read_dataset(tmp_path / "release" / "bounding_box_train", check=False)))
        == 24
    )


def test_prid2011_fold_sizes_with_probe_camera_b(create_and_read_dataset):
    person_counts = {"a": 385, "b": 749}
    dataset, _ = create_and_read_dataset(
        f"single_shot/cam_{camera}/person_{person_index + 1:04d}.png"
        for camera in person_counts
        for person_index in range(person_counts[camera])
    )
    folds, _ = make_folds(dataset, probe_camera="cam_b")
    assert get_fold_sizes(dataset, folds) == (100, 100, 285)
    assert set(dataset.cameras[folds[0].gallery]) == {"cam_a"}


def test_prid2011_multi_shot_fold_sizes(create_and_read_dataset):
    person_numbers = [*range(1, 15), 201, 202, 203]
    dataset, folds = create_and_read_dataset(
        f"multi_shot/cam_{camera}/person_{person_number:04d}/{frame:04d}.png"
        for camera in "ab"
        for person_number in person_numbers
        for frame in (1, 2)
    )
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("prid2011-multi-shot", (7, 14, 20))
    assert len(dataset.timelines) == 34 and len(select_training_rows(dataset)) == 56


def test_similar_paths_are_not_detected_as_prid2011_multi_shot(write_tree):
    file_names = [f"cam_{camera}/person_0201/0001.png" for camera in "ab"]
    assert read_dataset(write_tree(file_names)).find_matchable_persons().tolist() == ["person_0201"]


def test_mars_fold_sizes(create_and_read_dataset, tmp_path):
    splits_by_person = dict.fromkeys(["0000", "00-1"], "test")
    splits_by_person |= {
        f"{person_number:04d}": "train" if person_number <= 6 else "test" for person_number in range(1, 19)
    }
    dataset, folds = create_and_read_dataset(
        f"bbox_{split}/{person}/{person}C{camera}T000{camera}F00{frame}.jpg"
        for person, split in splits_by_person.items()
        for camera in (1, 2)
        for frame in (1, 2)
    )
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("mars", (6, 24, 26))
    assert len(dataset.timelines) == 38
    test_dataset = read_dataset(tmp_path / "release/bbox_test", check=False)
    assert get_fold_sizes(test_dataset, make_folds(test_dataset)[0]) == (6, 12, 14)


def test_grid_fold_sizes(create_and_read_dataset):
    file_names = [
        f"{split}/{person_number:04d}_{camera}_25004_107_32_106_221.jpeg"
        for split, camera in [("probe", 1), ("gallery", 2)]
        for person_number in range(1, 251)
    ]
    dataset, folds = create_and_read_dataset(
        [*file_names, *(f"gallery/0000_5_{index}_1_2_3_4.jpeg" for index in range(775))]
    )
    assert (dataset.layout, len(folds), get_fold_sizes(dataset, folds)) == ("grid", 10, (125, 125, 900))
    assert len(select_training_rows(dataset)) == 500


@pytest.mark.parametrize("directory_template", ["{}", "mask_{}_v2"])
def test_msmt17_fold_sizes(create_and_read_dataset, tmp_path, directory_template):
    file_names = [
        f"{person:04d}/{person:04d}_00{camera}_0{camera}_0303noon_0015_0.jpg"
        for person in range(6)
        for camera in (1, 2, 3)
    ]
    (tmp_path / "release").mkdir()
    (tmp_path / "release/list_query.txt").write_text(
        "".join(f"{file_name} 0\n" for file_name in file_names[:4])
    )
    dataset, folds = create_and_read_dataset(
        f"{directory_template.format(split)}/{file_name}"
        for split in ("train", "test")
        for file_name in file_names
    )
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("msmt17", (6, 4, 14))
    assert dataset.cameras[folds[0].probes].tolist() == ["c1", "c2", "c3", "c1"]


@pytest.mark.parametrize("directory", ["Persons", "renamed"])
def test_ilids_fold_sizes(create_and_read_dataset, directory):
    dataset, folds = create_and_read_dataset(
        f"{directory}/{person:04d}00{image_number}.jpg" for person in range(1, 120) for image_number in "1234"
    )
    assert (dataset.layout, dataset.cameras, get_fold_sizes(dataset, folds)) == ("ilids", None, (59, 180, 60))


def test_market1501_extra_distractors_are_added_to_gallery(create_and_read_dataset):
    file_names = [
        f"bounding_box_train/{person:04d}_c{camera}s1_000451_03.jpg"
        for person in range(2, 8)
        for camera in "12"
    ]
    file_names += ["query/0001_c1s1_000001_00.jpg", "bounding_box_test/0001_c2s1_000001_00.jpg"]
    dataset, folds = create_and_read_dataset(
        [
            *file_names,
            *(f"images/{person}_c3s1_{index}_01.jpg" for person in ("-1", "0000") for index in range(20)),
        ]
    )
    assert (dataset.layout, get_fold_sizes(dataset, folds)) == ("market1501", (6, 1, 41))
