"""Build sites with known persons for `linking.py`. `true_persons` maps (camera, track) to a person."""

import configparser
from dataclasses import replace

import cv2
import numpy as np

from reidfuse.data import Dataset, read_dataset, select_training_rows
from reidfuse.data.records import GALLERY
from reidfuse.data.tracks import build_timeline, group_indices

MIN_VISIBILITY, MIN_FRAGMENT_BOXES = 0.5, 15
MIN_FRAGMENT_IMAGES = 2


def sample_site(records, person_count=None, *, cameras=None, one_camera_fraction=0, cut_fraction=0, seed=0):
    """Return a site with an unlabelled track per person of `records` and camera, and its ground truth.

    `one_camera_fraction` of the persons keep one camera only. `cut_fraction` of the tracks are split into
    fragments of at least `MIN_FRAGMENT_IMAGES` consecutive images.
    """
    rng, records_by_person = np.random.default_rng(seed), {}
    for record in records:
        if not cameras or record.camera in cameras:
            records_by_person.setdefault(record.person, {}).setdefault(record.camera, []).append(record)
    persons = rng.permutation(sorted(records_by_person))[:person_count].tolist()
    true_persons, site_records = {}, []
    for index, person in enumerate(persons):
        tracks = sorted(records_by_person[person].items())
        if index < one_camera_fraction * len(persons):
            tracks = [tracks[rng.integers(len(tracks))]]
        for camera, crops in tracks:
            fragment_count = 1
            if cut_fraction and rng.random() < cut_fraction:
                fragment_count = np.clip(len(crops) // MIN_FRAGMENT_IMAGES, 1, rng.choice([2, 2, 4, 8]))
            for offset, record in enumerate(crops):
                track = f"{person}-{offset * fragment_count // len(crops)}"
                true_persons[camera, track] = person
                site_records.append(replace(record, person=None, track=track))
    track_keys = list(true_persons)
    timelines = [build_timeline(*track_keys[index], [], []) for index in rng.permutation(len(track_keys))]
    return Dataset(site_records, "camera-tracks", timelines=timelines), true_persons


def read_labelled_records(path, use_test_people=False):
    """Return the records of a dataset's training persons or, with `use_test_people`, of its gallery's."""
    dataset = read_dataset(path, check=False)
    if use_test_people:
        return [record for record in dataset.records if record.split == GALLERY and not record.is_distractor]
    return [dataset.records[row] for row in select_training_rows(dataset)]


def write_fragmented_sequence(sequence, directory):
    """Write a MOT17 sequence as a video whose tracks are split in two by a gap of one second.

    An existing video is kept. Return the ground truth.
    """
    sequence_config = configparser.ConfigParser()
    sequence_config.read(sequence / "seqinfo.ini")
    frame_rate, video_path = (
        sequence_config.getint("Sequence", "frameRate"),
        directory / f"{sequence.name}.mp4",
    )
    if not video_path.exists():
        write_video(video_path, map(cv2.imread, sorted((sequence / "img1").glob("*.jpg"))), frame_rate)
    rows = np.loadtxt(sequence / "gt/gt.txt", delimiter=",")
    rows = rows[(rows[:, 6] == 1) & (rows[:, 7] == 1) & (rows[:, 8] >= MIN_VISIBILITY)]
    fragments = []
    for track in (rows[indices] for indices in group_indices(rows[:, 1])):
        offsets = track[:, 0] - np.median(track[:, 0])
        fragments += [track[offsets < -frame_rate / 2], track[offsets >= frame_rate / 2]]
    fragments = [fragment for fragment in fragments if len(fragment) >= MIN_FRAGMENT_BOXES]
    true_persons = {}
    for track_id, fragment in zip(
        np.random.default_rng(0).permutation(len(fragments)) + 1, fragments, strict=True
    ):
        true_persons[sequence.name, str(track_id)] = f"{sequence.name}/{fragment[0, 1]:.0f}"
        fragment[:, 1] = track_id
    write_mot_file(video_path.with_suffix(".txt"), np.vstack(fragments))
    return true_persons


def write_repeated_video(source_path, output_path, repeat_count, use_new_ids):
    """Concatenate `repeat_count` copies of a video and of its MOT file. An existing video is kept."""
    if not output_path.exists():
        write_video(
            output_path, (frame for _ in range(repeat_count) for frame in read_frames(source_path)), 30
        )
    rows = np.loadtxt(source_path.with_suffix(".txt"), delimiter=",", usecols=range(6))
    frame_count = cv2.VideoCapture(source_path).get(cv2.CAP_PROP_FRAME_COUNT)
    row_offset = np.array([frame_count, use_new_ids * rows[:, 1].max(), 0, 0, 0, 0])
    write_mot_file(
        output_path.with_suffix(".txt"),
        np.vstack([rows + repetition * row_offset for repetition in range(repeat_count)]),
    )


def read_frames(path):
    capture = cv2.VideoCapture(path)
    while (frame := capture.read()[1]) is not None:
        yield frame


def write_video(path, frames, frame_rate):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer, codec = None, cv2.VideoWriter.fourcc(*"mp4v")
    for frame in frames:
        writer = writer or cv2.VideoWriter(path, codec, frame_rate, frame.shape[1::-1])
        writer.write(frame)
    writer.release()


def write_mot_file(path, rows):
    np.savetxt(path, rows[np.lexsort(rows.T[1::-1]), :6], "%d,%d,%g,%g,%g,%g,1,-1,-1,-1")
