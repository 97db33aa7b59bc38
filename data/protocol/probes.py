"""Split the test images into probes and gallery."""

import numpy as np

from reidfuse.data.layouts import LAYOUTS
from reidfuse.data.records import GALLERY, QUERY, Dataset, Mask, get_natural_sort_key
from reidfuse.data.tracks import encode_labels
from reidfuse.data.utils.errors import InputError


def find_camera(dataset: Dataset, probe_camera: str) -> str:
    """Return the camera of `dataset` that equals `probe_camera`, ignoring case."""
    cameras = _list_cameras(dataset)
    if not cameras:
        raise InputError(
            f"`probe_camera` is {probe_camera!r}, but the dataset has fewer than two cameras. Omit it."
        )
    for camera in [probe_camera] if probe_camera in cameras else cameras:
        if camera.casefold() == probe_camera.casefold():
            return camera
    raise InputError(f"Unknown `probe_camera` {probe_camera!r}. Choose from: {', '.join(cameras)}.")


def split_test_images(
    dataset: Dataset, test_mask: Mask, probe_camera: str | None, rng: np.random.Generator
) -> tuple[Mask, Mask, str]:
    """Split the test images and distractors into probes and gallery, and describe the rule."""
    if set(dataset.splits[test_mask]) == {QUERY, GALLERY}:
        probe_mask = test_mask & (dataset.splits == QUERY)
        gallery_mask = test_mask & (dataset.splits == GALLERY) | dataset.distractors
        probe_rule = "probes and gallery as the dataset gives them"
        if probe_camera is None:
            return probe_mask, gallery_mask, probe_rule
        return (
            probe_mask & (dataset.cameras == probe_camera),
            gallery_mask,
            f"{probe_rule}, probes only from {probe_camera}",
        )

    cameras, distractor_mask = _list_cameras(dataset), dataset.distractors
    if probe_camera is None and len(cameras) == 2:
        layout_camera = LAYOUTS[dataset.layout].probe_camera if dataset.layout in LAYOUTS else None
        probe_camera = layout_camera or cameras[1]
    if probe_camera is not None:
        probe_mask = test_mask & (dataset.cameras == probe_camera)
        distractor_mask = distractor_mask & (dataset.cameras != probe_camera)
        gallery_cameras = [camera for camera in cameras if camera != probe_camera]
        probe_rule = f"probes from {probe_camera}, gallery from {', '.join(gallery_cameras)}"
    elif cameras:
        probe_mask = _sample_probes(dataset, test_mask, rng)
        probe_rule = "each person's images from one random camera as probes, the rest in the gallery"
    else:
        probe_mask = _sample_probes(dataset, test_mask, rng)
        view_unit = "track" if any(dataset.tracks[test_mask]) else "image"
        probe_rule = f"one random {view_unit} of each person in the gallery, the rest as probes"
    return probe_mask, test_mask & ~probe_mask | distractor_mask, probe_rule


def _sample_probes(dataset: Dataset, test_mask: Mask, rng: np.random.Generator) -> Mask:
    rows_by_person: dict[str, list[int]] = {}
    for row in np.flatnonzero(test_mask).tolist():
        rows_by_person.setdefault(dataset.persons[row], []).append(row)
    probe_mask, cameras = np.zeros_like(test_mask), dataset.cameras
    for rows in rows_by_person.values():
        if cameras is None:
            # The frames of one track are near duplicates, so all are probes or all are in the gallery.
            views = encode_labels(dataset.tracks[row] or row for row in rows)
            probe_mask[rows] = views != rng.integers(views.max() + 1)
        elif len(person_cameras := list(dict.fromkeys(cameras[rows]))) > 1:
            probe_mask[rows] = cameras[rows] == person_cameras[rng.integers(len(person_cameras))]
    return probe_mask


def _list_cameras(dataset: Dataset) -> list[str]:
    if dataset.cameras is None:
        return []
    return sorted(set(dataset.cameras[dataset.persons != ""].tolist()), key=get_natural_sort_key)
