"""Read a directory, with the labels parsed from its paths."""

from pathlib import Path

from reidfuse.data.decoding.pixels import IMAGE_EXTENSIONS
from reidfuse.data.layouts import LAYOUTS, Label, plausibility
from reidfuse.data.layouts.detection import detect_layout, find_non_dataset_images
from reidfuse.data.layouts.names import (
    SPLIT_DIRECTORIES,
    is_unlabelled_marker,
    list_top_directories,
    parse_camera,
)
from reidfuse.data.records import GALLERY, QUERY, Record
from reidfuse.data.sources.listing import list_images
from reidfuse.data.sources.mot import read_mot
from reidfuse.data.sources.mot_discovery import MOT_LAYOUT_HINT, find_sequences, format_unpaired_notes
from reidfuse.data.sources.record_tracks import select_track_records
from reidfuse.data.sources.source import MOT, NO_LAYOUT, ReadOptions, Source
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count, format_labels, format_skip_note
from reidfuse.data.utils.paths import has_video_extension, to_absolute_path

_HEURISTIC_LAYOUTS = ("camera-folders", "person-folders", "file-names")
_LAYOUT_NOTES = {
    "tracker-crops": "The directory person is read as an object class, and its subdirectories as a tracker's "
    "ids, which are not persons. If each is a different person, pass it with `layout` set to person-folders.",
    "unlabelled": "The directories are named like locations, so they are read as cameras. If they are "
    "persons, set `layout` to person-folders.",
}


def read_directory(directory: Path, options: ReadOptions) -> Source:
    """Return the MOT sequences below a directory, or else its images."""
    image_names, non_image_names = list_images(directory)
    if options.layout in (None, MOT):
        if sequences := find_sequences(directory, image_names, non_image_names):
            source = read_mot(directory, sequences, options)
            source.notes.extend(format_unpaired_notes(directory, image_names, non_image_names, sequences))
            return source
        video_names = list(filter(has_video_extension, non_image_names))
        if (
            options.layout == MOT
            or (video_names and not image_names)
            or all("/img1/" in f"/{file_name}" for file_name in image_names or [""])
        ):
            missing_content = (
                f"boxes for {format_labels(video_names)}" if video_names else "frames with boxes"
            )
            raise InputError(f"{directory} contains no {missing_content}. {MOT_LAYOUT_HINT}")
    if not image_names:
        table_names = [
            file_name for file_name in non_image_names if file_name.lower().endswith((".csv", ".tsv"))
        ]
        error_hint = (
            f"If {table_names[0]} is a manifest, pass that file." if table_names else "Check the path."
        )
        raise InputError(f"{directory} contains no images ({', '.join(IMAGE_EXTENSIONS)}). {error_hint}")

    layout, labels_by_name, layout_notes = _label_images(directory, image_names, options)
    records = [
        _make_record(directory / file_name, file_name, label)
        for file_name, label in labels_by_name.items()
        if label and not (label.is_junk and options.is_dataset)
    ]
    if not records:
        raise InputError(f"{directory} contains only images that the protocol of {layout} excludes.")
    if options.is_dataset:
        _check_test_persons(records)
    junk_names = [
        file_name
        for file_name, label in labels_by_name.items()
        if label and label.is_junk and options.is_dataset
    ]
    notes = [
        *format_skip_note(non_image_names, "hidden or not named like an image"),
        *format_skip_note(
            [file_name for file_name in image_names if labels_by_name[file_name] is None],
            "outside the layout",
        ),
        *format_skip_note(junk_names, "excluded by the dataset's protocol"),
    ]
    return Source(records, layout or NO_LAYOUT, notes + layout_notes, select_track_records(records, None)[1])


def read_image_file(path: Path, record_name: str, layout: str | None) -> Source:
    """Return one image, with the labels parsed from its path."""
    paths = [to_absolute_path(path).as_posix()]
    layout = layout if layout in LAYOUTS else detect_layout(paths, path)
    label = (LAYOUTS[layout]().parse_labels(paths)[0] if layout else None) or _parse_camera_label(path.name)
    (label,) = _add_second_field_cameras(paths, [label], False, [])
    return Source([_make_record(path, record_name, label)], layout or NO_LAYOUT)


def _label_images(
    directory: Path, image_names: list[str], options: ReadOptions
) -> tuple[str | None, dict[str, Label | None], list[str]]:
    """Return the layout, the label of each name (None if it is skipped) and notes."""
    non_dataset_names = set() if options.layout == "file-names" else find_non_dataset_images(image_names)
    root_directory = to_absolute_path(directory).as_posix().rstrip("/")
    names_by_path = {
        f"{root_directory}/{image_name}": image_name
        for image_name in image_names
        if image_name not in non_dataset_names
    }
    paths = list(names_by_path)
    layout = options.layout or detect_layout(paths, directory, options.prefer_tracks)
    notes = [_LAYOUT_NOTES[layout]] if layout in _LAYOUT_NOTES and options.layout is None else []
    layout = layout or _choose_flat_layout(names_by_path[paths[0]], paths, options.is_dataset)
    labels_by_name = {
        image_name: None if options.is_dataset else _parse_camera_label(image_name)
        for image_name in image_names
    }

    parsed_labels = LAYOUTS[layout]().parse_labels(paths) if layout else list(map(_parse_camera_label, paths))
    labels_by_name.update(dict.fromkeys(names_by_path.values()))
    paths = [path for path, label in zip(paths, parsed_labels, strict=True) if label]
    path_labels = [label for label in parsed_labels if label]
    if layout and not paths:
        raise InputError(
            f"{directory} is not in the layout {layout}, which has paths like {LAYOUTS[layout].example}. "
            "Choose another `layout`, or omit it."
        )
    if layout in _HEURISTIC_LAYOUTS and options.layout is None and options.is_dataset:
        if reason := plausibility.explain_implausible_persons(paths, path_labels, layout):
            has_persons = any(label.person for label in path_labels)
            layout_hint = f" If they are persons, set `layout` to {layout}." if has_persons else ""
            notes.append(f"The images are read as unlabelled, because {reason}.{layout_hint}")
            layout, path_labels = (
                "unlabelled",
                list(filter(None, LAYOUTS["unlabelled"]().parse_labels(paths))),
            )
        elif plausibility.has_counter_file_names(paths, path_labels):
            notes.append(
                "A file name's number is read as the same person in every camera. If the numbers only count "
                "the files, set `layout` to unlabelled."
            )
    if layout in (None, "train-query-gallery", *_HEURISTIC_LAYOUTS):
        path_labels = _add_second_field_cameras(paths, path_labels, options.layout is None, notes)
    labels_by_name.update(zip(map(names_by_path.__getitem__, paths), path_labels, strict=True))
    return layout, labels_by_name, notes


def _add_second_field_cameras(
    paths: list[str], labels: list[Label], use_heuristic: bool, notes: list[str]
) -> list[Label]:
    """Return `labels` with the cameras of names like 00000012_01_0002.jpg. Append a note to `notes`."""
    cameras, is_likely = plausibility.parse_second_field_cameras(paths, labels, use_heuristic) or ([], False)
    example_name = paths[0].rpartition("/")[2]
    if is_likely:
        notes.append(
            f"The second field of names like {example_name} is read as the camera. If it is not one, "
            "list the images in a manifest."
        )
        return [label._replace(camera=camera) for label, camera in zip(labels, cameras, strict=True)]
    if cameras:
        notes.append(
            f"The second field of names like {example_name} could be a camera, but is not read as one. "
            "If it is, write it like 0007_c2_01.jpg or use a manifest: matches within a camera inflate "
            "the accuracy."
        )
    return labels


def _check_test_persons(records: list[Record]) -> None:
    """Raise `InputError` if only some test images have a person, since the others would not be scored."""
    test_records = [record for record in records if record.split in (QUERY, GALLERY)]
    unlabelled_paths = [record.path for record in test_records if record.person is None]
    if 0 < len(unlabelled_paths) < len(test_records):
        raise InputError(
            f"{unlabelled_paths[0]}: the name contains no person (expected a name like 0007_c2_01.jpg; "
            f"this applies to {format_count(len(unlabelled_paths), 'file')}). Rename the file, move it into "
            "a directory named after the person, or list it in a CSV manifest."
        )


def _choose_flat_layout(first_image_name: str, paths: list[str], is_dataset: bool) -> str | None:
    """Choose a layout for a single directory whose file names match no layout."""
    if is_dataset:
        return "file-names"
    parent_name, _, file_name = first_image_name.lower().partition("/")
    is_one_directory = file_name and "/" not in file_name and list_top_directories(paths) == {""}
    is_generic = parent_name in (*SPLIT_DIRECTORIES, "crops", "images", "person")
    return "person-folders" if is_one_directory and not is_generic else None


def _parse_camera_label(image_path: str) -> Label:
    """Parse only the camera from the name of an image in no layout, such as c2_01.jpg."""
    return Label(camera=parse_camera(image_path.rpartition("/")[2]))


def _make_record(path: Path, record_name: str, label: Label) -> Record:
    person = None if is_unlabelled_marker(label.person or "") else label.person
    return Record(
        path, record_name, person, label.camera, None, label.split, label.is_distractor, label.track
    )
