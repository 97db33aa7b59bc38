import numpy as np
import pytest
from PIL import Image

from reidfuse.data import (
    LAYOUTS,
    InputError,
    make_folds,
    read_dataset,
    read_image,
    read_images,
    select_training_rows,
)

PERSONS = [f"{number:03d}" for number in range(14)]


def make_file_names(template, persons=PERSONS, cameras="ab"):
    """Return `template` for each person and camera, with {person} and {camera} substituted."""
    return [template.format(person=person, camera=camera) for person in persons for camera in cameras]


def get_labels(dataset):
    return [(record.person, record.camera) for record in dataset.records]


def get_fold_indices(dataset):
    return [
        (fold.train.tolist(), fold.probes.tolist(), fold.gallery.tolist()) for fold in make_folds(dataset)[0]
    ]


@pytest.mark.parametrize(
    ("template", "layout"),
    [
        ("unpacked/VIPeR/CAM_{camera}/{person}_90.BMP", "viper"),
        ("cam_{camera}/{person}_left.png", "camera-folders"),
        ("cam_{camera}/{person}.jpg.jpg", "camera-folders"),
        ("cam_{camera}/person_{person}.jpg", "camera-folders"),
        ("camera_data/cam_{camera}/{person}/1.png", "camera-folders"),
        ("camera_data/{person}/cam_{camera}/1.png", "person-folders"),
        ("crops é/{person}/{person}_cam_{camera}.png", "person-folders"),
        ("{person}/cam_{camera}_0.png", "person-folders"),
        ("cam1/{person}_cam_{camera}_01.png", "file-names"),
    ],
)
def test_equivalent_layouts_produce_equal_labels_and_folds(write_tree, template, layout):
    viper_dataset, dataset = (
        read_dataset(write_tree(make_file_names("cam_{camera}/{person}_0.bmp"), "viper")),
        read_dataset(write_tree(make_file_names(template))),
    )
    assert dataset.layout == layout and layout in dataset.notes[0]
    assert (
        get_labels(dataset)
        == get_labels(viper_dataset)
        == [(person, f"cam_{camera}") for person in PERSONS for camera in "ab"]
    )
    assert get_fold_indices(dataset) == get_fold_indices(viper_dataset)


@pytest.mark.parametrize(
    ("template", "has_cameras"),
    [
        ("{person}/{camera}.png", False),
        ("{person}_{camera}.png", False),
        ("{person}_c{camera}_1.png", True),
        ("c{camera}/{person}_1.png", True),
        ("{person}/c{camera}/1.png", True),
    ],
)
def test_train_query_gallery_layout_defines_one_fold(write_tree, template, has_cameras):
    directory = write_tree(
        [
            *make_file_names(f"Train/{template}", PERSONS[:8], "12"),
            *make_file_names(f"query/{template}", PERSONS[8:], "2"),
            *make_file_names(f"gallery/{template}", [*PERSONS[8:], "-1"], "1"),
            "val/1.png",
        ]
    )
    dataset = read_dataset(directory)
    (fold,), _ = make_folds(dataset)
    assert (dataset.layout, dataset.cameras is not None) == ("train-query-gallery", has_cameras)
    assert dataset.persons[fold.probes].tolist() == dataset.persons[fold.gallery].tolist() == PERSONS[8:]
    assert set(dataset.persons[select_training_rows(dataset)]) == set(PERSONS[:8])
    assert len(select_training_rows(read_dataset(directory / "Train"))) == 16


def test_nested_split_directories_are_not_persons(write_tree):
    train_names = make_file_names("train/train/{person}_c{camera}_1.png", PERSONS[:8], "12")
    query_names, gallery_names = (
        make_file_names(f"test/{split}/{{person}}_{{camera}}.png", PERSONS[8:])
        for split in ("query", "gallery")
    )
    dataset = read_dataset(write_tree([*train_names, *query_names, *gallery_names]))
    (fold,), _ = make_folds(dataset)
    assert sorted(set(dataset.persons)) == PERSONS
    assert [dataset.records[row].name for row in fold.probes] == query_names


def test_train_only_directory_selects_all_rows(write_tree):
    assert (
        len(select_training_rows(read_dataset(write_tree(make_file_names("train/{person}/{camera}.png")))))
        == 28
    )


def test_probes_and_gallery_are_disjoint_without_cameras(write_tree):
    dataset = read_dataset(write_tree(make_file_names("{person}/{camera}.jpg", cameras="123")))
    folds, notes = make_folds(dataset)
    assert dataset.cameras is None and "42 images, 14 people, no cameras" in dataset.notes[0]
    assert "one random image of each person in the gallery" in notes[0]
    assert "7 training people (21 images), 14 probes, 7 gallery images" in notes[1]
    assert not any(set(fold.probes) & set(fold.gallery) for fold in folds)


@pytest.mark.parametrize(
    "template", ["cam1/{person}_{camera}.png", "cam1/{person}/{camera}.png", "{person}/c1_{camera}.png"]
)
def test_single_camera_disables_camera_filter(write_tree, template):
    dataset = read_dataset(write_tree(make_file_names(template)))
    assert dataset.cameras is None and dataset.records[0].camera is not None
    assert any("one camera, so matches within a camera count" in note for note in dataset.notes)
    assert len(make_folds(dataset)[0][0].probes) == 7


def test_partial_camera_labels_are_ignored(write_tree):
    dataset = read_dataset(write_tree([*make_file_names("{person}/cam_{camera}.png"), "000/other.png"]))
    assert dataset.cameras is None and "000/other.png" in dataset.notes[-1]


@pytest.mark.parametrize(
    "template", ["{person}/{camera}.png", "cam_{camera}/{person}_1.png", "train/{person}/{camera}.png"]
)
def test_labels_are_opaque(write_tree, template):
    persons = ["visitor a", "é-02", "007", "7", "Camille", "c3", "=1+1"]
    assert sorted(set(read_dataset(write_tree(make_file_names(template, persons))).persons)) == sorted(
        persons
    )


def test_missing_file_does_not_shift_person_labels(write_tree):
    directory = write_tree(make_file_names("cam_{camera}/{person}_0.bmp"))
    (directory / "cam_a" / "003_0.bmp").unlink()
    dataset = read_dataset(directory)
    assert all(record.person in record.name for record in dataset.records)
    assert "1 person in one camera only ('003')" in dataset.notes[-1]


def test_non_image_files_are_skipped_and_counted(write_tree):
    non_image_names = [
        "cam_a/Thumbs.db",
        ".DS_Store",
        "cam_a/._a.jpg",
        "__MACOSX/cam_a/000_0.bmp",
        "notes.txt",
    ]
    dataset = read_dataset(
        write_tree([*make_file_names("cam_{camera}/{person}_0.bmp"), *non_image_names, "preview.png"])
    )
    assert (dataset.layout, len(dataset.records)) == ("viper", 28)
    assert "Skipped 5 files hidden" in dataset.notes[1]
    assert "Skipped 1 file outside the layout: 'preview.png'" in dataset.notes[2]


def test_dataset_is_detected_despite_unrelated_images(write_tree):
    dataset = read_dataset(
        write_tree([*make_file_names("VIPeR/cam_{camera}/{person}_0.bmp"), "figures/cmc.png"])
    )
    assert (dataset.layout, len(dataset.records)) == ("viper", 28)


def test_three_cameras_are_not_detected_as_viper(write_tree):
    dataset = read_dataset(write_tree(make_file_names("cam_{camera}/{person}_0.bmp", cameras="abc")))
    assert (dataset.layout, len(dataset.records)) == ("camera-folders", 42)


def test_links_are_followed_without_cycles_or_duplicates(write_tree):
    target_directory, directory = write_tree(["bob/1.png", "2.png"], "target"), write_tree(["alice/1.png"])
    (directory / "bob").symlink_to(target_directory / "bob")
    (directory / "alice" / "2.png").symlink_to(target_directory / "2.png")
    (directory / "alice" / "symlink.png").symlink_to("1.png")
    (directory / "alice" / "hard.png").hardlink_to(directory / "alice" / "1.png")
    (directory / "alice" / "parent_link").symlink_to(directory.parent)
    (directory / "alice" / "self_link").symlink_to("self_link")
    assert [record.name for record in read_dataset(directory).records] == [
        "alice/1.png",
        "alice/2.png",
        "bob/1.png",
    ]


def test_error_lists_all_unreadable_files(write_tree, small_png):
    directory = write_tree(make_file_names("{person}/{camera}.png"))
    (directory / "000/empty.jpg").touch()
    (directory / "001/truncated.png").write_bytes(small_png[:200])
    (directory / "002/page.jpg").write_text("<html>")
    (directory / "003/link.jpg").symlink_to("missing")
    causes_pattern = r"(?s)empty.jpg: it is empty.*truncated.png: it is corrupt.*page.jpg: it is not.*link"
    with pytest.raises(InputError, match=causes_pattern + ".*`skip_unreadable`"):
        read_dataset(directory)
    with pytest.raises(InputError, match=causes_pattern):
        read_images([directory])
    dataset = read_dataset(directory, skip_unreadable=True)
    assert len(dataset.records) == 28 and "Skipped 4 unreadable images" in dataset.notes[-1]
    assert len(read_dataset(directory, check=False).records) == 32


def test_read_only_non_ascii_directory_is_read_without_writes(write_tree, monkeypatch):
    directory = write_tree(make_file_names("{person}/{camera}.png"), "mes données")
    original_paths = sorted(directory.rglob("*"))
    directory.chmod(0o555)
    monkeypatch.chdir(directory)
    assert read_image(read_dataset(".").records[0]).shape == (16, 8, 3)
    assert sorted(directory.rglob("*")) == original_paths


@pytest.mark.parametrize(
    ("file_names", "camera_layout_person_count", "person_layout_person_count"),
    [
        (make_file_names("{camera}/{person}_1.png", cameras=["entrance", "exit"]), 14, 2),
        (make_file_names("{camera}/{person}/1.png", cameras=["entrance", "exit"]), 14, 2),
        (make_file_names("c{person}/{camera}.png", cameras="12"), 2, 14),
    ],
)
def test_ambiguous_tree_requires_layout(
    write_tree, file_names, camera_layout_person_count, person_layout_person_count
):
    directory = write_tree(file_names)
    with pytest.raises(InputError, match="`layout` to camera-folders or person-folders"):
        read_dataset(directory)
    assert len(set(read_dataset(directory, layout="camera-folders").persons)) == camera_layout_person_count
    assert len(set(read_dataset(directory, layout="person-folders").persons)) == person_layout_person_count


@pytest.mark.parametrize("session_template", ["day{camera}", "Track_0{camera}", "2024-05-1{camera}"])
def test_session_directories_are_not_parsed_as_persons(write_tree, session_template):
    directory = write_tree(
        make_file_names(f"{{person}}/{session_template}/1.png", PERSONS[:6], cameras="12345678")
    )

    assert sorted(set(read_dataset(directory).persons)) == PERSONS[:6]


@pytest.mark.parametrize(
    ("file_names", "layout", "expected_message"),
    [
        ([], None, "does not exist"),
        (["list.csv"], None, "no images.*list.csv is a manifest"),
        (["a/1.png"], "vipr", "Choose from: viper, cuhk01"),
        (["a/1.png"], "viper", "paths like cam_a/000_45.bmp"),
        (["query/IMG_0412.jpg", "gallery/0007_c2_01.jpg"], None, "IMG_0412.jpg: the name contains no person"),
        (["VIPeR/cam_a/000_0.bmp", "campus/0001001.png"], None, r"several datasets \(cuhk01, viper\)"),
    ],
)
def test_invalid_directory_raises_with_cause(write_tree, file_names, layout, expected_message):
    with pytest.raises((InputError, OSError), match=expected_message):
        read_dataset(write_tree(file_names), layout=layout)


@pytest.mark.parametrize(
    ("file_names", "relative_path", "expected_labels"),
    [
        (["cam_a/000_45.bmp"], "cam_a", [("000", "cam_a")]),
        (["cam_a/000_45.bmp"], "cam_a/000_45.bmp", [("000", "cam_a")]),
        (["cam2/bob/1.png"], "cam2/bob/1.png", [("bob", "cam2")]),
        (["cam2/crop_1.png"], "cam2", [(None, "cam2")]),
        (["0007_c2_01.jpg"], "0007_c2_01.jpg", [("0007", "c2")]),
        (["anna/c1_0.png"], "anna/c1_0.png", [(None, "c1")]),
        (["new/crop_c1.png", "new/crop_c2.png"], "new", [(None, "c1"), (None, "c2")]),
        (["who.jpg"], "who.jpg", [(None, None)]),
        (["gallery/beach_1.jpg", "gallery/0001.jpg"], "gallery", [(None, None)] * 2),
        (["gallery/beach_1.jpg"], "", [(None, None)]),
        (["alice/1.jpg"], "", [("alice", None)]),
        (["alice/1.jpg", "bob/1.jpg", "new.jpg"], "", [(None, None), ("alice", None), ("bob", None)]),
    ],
)
def test_read_images_parses_labels_from_layout(write_tree, file_names, relative_path, expected_labels):
    dataset = read_images([write_tree(file_names) / relative_path])
    assert get_labels(dataset) == expected_labels
    assert dataset.persons.tolist() == [person or "" for person, _ in expected_labels]


def test_read_images_preserves_path_order_and_text(write_tree, monkeypatch):
    monkeypatch.chdir(write_tree(["z.png", "cam_b/001_0.bmp"]))
    dataset = read_images(["./z.png", "cam_b/001_0.bmp"])
    assert [record.name for record in dataset.records] == ["./z.png", "cam_b/001_0.bmp"]
    assert dataset.cameras.tolist() == ["", "cam_b"]


def test_random_trees_return_folds_or_raise_input_error(write_tree):
    rng = np.random.default_rng(0)
    directory_templates = [
        "cam_a",
        "CAM_B",
        "c1",
        "train",
        "query",
        "gallery",
        "{person}",
        "{person}",
        "é x",
        "-1",
        "_",
    ]
    file_templates = [
        "{person}_{camera}.bmp",
        "{person}_c{camera}.jpg",
        "0{person}00{camera}.png",
        "img_0{person}.png",
        "_{camera}.png",
        "c{camera}.jpg",
        "-1_{camera}.jpg",
    ]
    success_count = 0
    for trial_index in range(60):
        templates = [
            "/".join([*rng.choice(directory_templates, rng.integers(3)), rng.choice(file_templates)])
            for _ in range(rng.integers(1, 4))
        ]
        file_names = [
            file_name for template in templates for file_name in make_file_names(template, cameras="13")
        ]
        # Only the first file is decoded, so the others can be empty.
        directory = write_tree(file_names[:1], str(trial_index))
        for file_name in file_names[1:]:
            (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
            (directory / file_name).touch()
        assert read_images([directory / file_names[0]]).records
        for layout in (None, rng.choice(list(LAYOUTS))):
            try:
                read_images([directory], layout=layout, check=False)
                (fold, *_), _ = make_folds(read_dataset(directory, layout=layout, check=False), n_folds=1)
            except InputError as error:
                assert str(directory) in str(error) or str(error).startswith("The ")
            else:
                assert len({*fold.train, *fold.probes, *fold.gallery}) == sum(map(len, vars(fold).values()))
                success_count += 1
    assert success_count > 10


@pytest.mark.parametrize(
    "split_directories",
    [
        ("image_train", "image_query", "image_test"),
        ("TrainSet", "queries", "gallery images"),
        ("training", "test_probe", "test_gallery"),
    ],
)
def test_split_directory_variants_are_detected(write_tree, split_directories):
    persons_and_cameras = [(PERSONS[:8], "12"), (PERSONS[8:], "1"), (PERSONS[8:], "12")]
    names_by_split = [
        make_file_names(f"{split}/{{person}}_c00{{camera}}_0.jpg", *name_arguments)
        for split, name_arguments in zip(split_directories, persons_and_cameras, strict=True)
    ]
    dataset = read_dataset(
        write_tree(file_name for split_names in names_by_split for file_name in split_names)
    )
    (fold,), _ = make_folds(dataset)
    assert (len(fold.train), len(fold.probes), len(fold.gallery)) == (16, 6, 12)
    assert set(dataset.cameras) == {"c001", "c002"}


def test_person_names_with_split_words_are_not_splits(write_tree):
    persons = [*PERSONS, "test subject", "train driver"]
    assert set(read_dataset(write_tree(make_file_names("{person}/{camera}.png", persons))).persons) == set(
        persons
    )


def test_unknown_directories_with_labelled_names_raise_with_split_hint(write_tree):
    with pytest.raises(InputError, match=r"rename them to train.*file-names"):
        read_dataset(write_tree(make_file_names("part{camera}/{person}_c{camera}_1.png", cameras="12")))


@pytest.mark.parametrize(
    ("template", "expected_cameras"),
    [
        ("{number:05d}.jpg", None),
        ("IMG_{number}.jpg", None),
        ("det_{number}.jpg", None),
        ("2024051{camera}_{number}.jpg", None),
        ("cam{camera}_{index}.jpg", ["cam1", "cam2"]),
        ("cam{camera}/{number}.jpg", ["cam1", "cam2"]),
        ("cam{camera}/crop_{index}.jpg", ["cam1", "cam2"]),
        ("cam{camera}/cam{camera}_{index}.jpg", ["cam1", "cam2"]),
        ("cam{camera}/clip{camera}_{index}.jpg", ["cam1", "cam2"]),
        ("cam{camera}/20240517_{index}.jpg", ["cam1", "cam2"]),
        ("Front Door {camera}/{index}.jpg", ["front door 1", "front door 2"]),
        ("eingang{camera}/{index}.jpg", ["eingang1", "eingang2"]),
        ("day1/cam{camera}/frame{index}.jpg", ["cam1", "cam2"]),
    ],
)
def test_unlabelled_crops_have_no_persons(write_tree, template, expected_cameras):
    # {index} counts within a camera, and {number} is unique across cameras.
    file_names = [
        template.format(camera=camera, index=index, number=100 * camera + index)
        for camera in (1, 2)
        for index in range(12)
    ]
    dataset = read_dataset(write_tree(file_names))
    assert set(dataset.persons) == set(dataset.tracks) == {""} and len(select_training_rows(dataset)) == 24
    assert (None if dataset.cameras is None else sorted(set(dataset.cameras))) == expected_cameras


def test_many_cameras_of_unlabelled_crops_need_layout_only_if_names_could_be_persons(write_tree):
    def write_site(prefix):
        file_names = [f"{prefix}{camera}/crop{index}.jpg" for camera in range(8) for index in range(3)]
        return write_tree(file_names, f"{prefix} site")

    dataset = read_dataset(write_site("cam"))
    assert set(dataset.persons) == {""} and len(set(dataset.cameras)) == 8
    with pytest.raises(InputError, match="to unlabelled if only the cameras are known"):
        read_dataset(write_site("c"))


def test_counter_names_are_persons_only_for_equal_camera_counts(write_tree):
    directory = write_tree(make_file_names("cam_{camera}/{person}.png"))
    dataset = read_dataset(directory)
    assert len(dataset.find_matchable_persons()) == 14 and "`layout` to unlabelled" in dataset.notes[1]
    assert not read_dataset(directory, layout="unlabelled").labelled.any()
    write_tree(["cam_b/014.png", "cam_b/015.png"])
    assert not read_dataset(directory).labelled.any()
    assert read_dataset(directory, layout="camera-folders").labelled.all()


@pytest.mark.parametrize("template", ["unlabelled/{person}{camera}.png", "-1/{person}{camera}.png"])
def test_unlabelled_directory_does_not_discard_person_labels(write_tree, template):
    dataset = read_dataset(
        write_tree([*make_file_names("{person}/{camera}.png", ["al", "bo"]), *make_file_names(template)])
    )
    assert dataset.persons.tolist() == [""] * 28 + ["al", "al", "bo", "bo"]


@pytest.mark.parametrize(
    ("file_names", "expected_labels"),
    [
        (["Door/7/1.png", "Door/10/1.png", "hall/7/1.png"], [("door", "7"), ("door", "10"), ("hall", "7")]),
        (["door/7/1.png", "door/8/1.png"], [("door", "7"), ("door", "8")]),
        (["c1/7/1.png", "c1/-1/1.png", "c2/7/1.png"], [("c1", None), ("c1", "7"), ("c2", "7")]),
        (["c1/day1/7/1.png", "c2/day2/7/1.png"], [("c1", "day1/7"), ("c2", "day2/7")]),
    ],
)
@pytest.mark.parametrize("read_options", [{"layout": "camera-tracks"}, {"prefer_tracks": True}])
def test_camera_tracks_layout_parses_cameras_and_tracks(
    write_tree, file_names, expected_labels, read_options
):
    dataset = read_dataset(write_tree(file_names), **read_options)
    assert [(record.camera, record.track) for record in dataset.records] == expected_labels
    assert [(timeline.camera, timeline.track) for timeline in dataset.timelines] == [
        label for label in expected_labels if label[1]
    ]
    assert dataset.layout == "camera-tracks" and not dataset.labelled.any()


def test_prefer_tracks_keeps_layouts_with_persons(write_tree):
    assert read_dataset(
        write_tree(make_file_names("{person}/cam_{camera}/1.png")), prefer_tracks=True
    ).labelled.all()


@pytest.mark.parametrize(
    ("file_names", "expected_labels"),
    [
        (["crops/person/clip_1.jpg", "crops/person/clip_2.jpg"], [(None, None)] * 2),
        (["crops/person/1.jpg", "crops/car/1.jpg"], [(None, None)]),
        (["out/person/7/1.jpg", "out/person/8/1.jpg", "out/car/9/1.jpg"], [(None, "7"), (None, "8")]),
        (["crops/0/7/1.jpg", "crops/0/8/1.jpg", "crops/2/9/1.jpg"], [(None, "7"), (None, "8")]),
        (["door/crops/person/7/1.jpg", "hall/crops/person/7/1.jpg"], [("door", "7"), ("hall", "7")]),
    ],
)
def test_tracker_classes_and_ids_are_not_persons(write_tree, file_names, expected_labels):
    directory = write_tree(file_names)
    for dataset in (read_dataset(directory), read_images([directory])):
        assert [(record.camera, record.track) for record in dataset.records] == expected_labels
        assert not dataset.labelled.any() and any("object class" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("template", "image_count", "has_cameras"),
    [
        ("00000{person}_0{camera}_000{index}.jpg", 1, True),
        ("{person}/{person}_{camera}_{index}.jpg", 2, True),
        ("{person}_{camera}_{index}.jpg", 1, False),
    ],
)
def test_second_field_is_camera_for_open_reid_or_multi_shot_names(
    write_tree, template, image_count, has_cameras
):
    templates = [template.replace("{index}", str(index)) for index in range(image_count)]
    dataset = read_dataset(
        write_tree(
            file_name
            for image_template in templates
            for file_name in make_file_names(image_template, cameras="01")
        )
    )
    assert (dataset.cameras is not None) == has_cameras and "second field" in dataset.notes[1]
    assert len(dataset.find_matchable_persons()) == 14


def test_duplicates_are_skipped_and_counted(write_tree):
    directory = write_tree(make_file_names("{person}/{camera}.bmp"))
    original_dataset = read_dataset(directory)
    (directory / "unlabelled").mkdir()
    for file_name in ("000/a - Copy.bmp", "000/Copy of a.bmp", "unlabelled/a.bmp"):
        (directory / "000/a.bmp").copy(directory / file_name)
    Image.fromarray(read_image(directory / "001/b.bmp")).save(directory / "001/b.webp", lossless=True)
    dataset = read_dataset(directory)
    assert dataset.records == original_dataset.records and "Skipped 4 images as copies" in dataset.notes[1]
    (directory / "002/a.bmp").copy(directory / "003/c.bmp")
    assert "different persons" in read_dataset(directory).notes[2]
