"""Each generated frame encodes its number and each pixel's position, so a crop identifies its source."""

import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from reidfuse.data import (
    InputError,
    find_concurrent_tracks,
    hash_image,
    read_dataset,
    read_image,
    read_images,
    rewrite_mot_files,
)
from reidfuse.data.decoding.video import VideoReader

FRAME_WIDTH, FRAME_HEIGHT, FRAME_COUNT = 128, 64, 20
# Track 1 and track 2 share frames 9 and 10. Track 3 shares none.
MOT_ROWS = [
    *(f"{frame},1,11,5,16,40,-1,-1,-1,-1" for frame in range(1, 11)),
    *(f"{frame},2,61,9,20,50,0,-1,-1,-1" for frame in range(9, 13)),
    "20,3,121,1,16,40,0.9,-1,-1,-1",
]
MOT_TEXT = "\n".join(MOT_ROWS) + "\n"


def make_frame(frame):
    y, x = np.mgrid[:FRAME_HEIGHT, :FRAME_WIDTH]
    return np.dstack([x, y, np.full_like(x, frame % 256)]).astype(np.uint8)


def write_video(path, frame_count=FRAME_COUNT):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 25, (FRAME_WIDTH, FRAME_HEIGHT))
    for frame in range(1, frame_count + 1):
        writer.write(make_frame(frame)[..., ::-1].copy())
    writer.release()


def write_frames(directory, name_template="{:06d}.png", frame_offset=0):
    directory.mkdir(parents=True)
    for frame in range(1, FRAME_COUNT + 1):
        Image.fromarray(make_frame(frame)).save(directory / name_template.format(frame + frame_offset))


def write_text(path, content=MOT_TEXT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def assert_crops_match_frames(records):
    assert records
    for record in records:
        x, y, width, height = record.box
        np.testing.assert_array_equal(
            read_image(record), make_frame(record.frame)[y : y + height, x : x + width]
        )


@pytest.fixture
def site_directory(tmp_path):
    write_video(tmp_path / "Door.avi")
    write_text(tmp_path / "Door.txt")
    return tmp_path


def test_read_dataset_returns_records_timelines_and_sequences(site_directory):
    dataset = read_dataset(site_directory)
    assert (dataset.layout, Counter(dataset.tracks.tolist())) == ("mot", {"1": 8, "2": 4, "3": 1})
    assert dataset.records[0].name == "Door.avi [frame 1, box 10,4,16,40, track 1]"
    assert [timeline.frames.tolist() for timeline in dataset.timelines] == [
        list(range(1, 11)),
        [9, 10, 11, 12],
        [20],
    ]
    assert find_concurrent_tracks(dataset.timelines).tolist() == [[0, 1]]
    assert [(sequence.camera, sequence.frame_rate) for sequence in dataset.sequences] == [("Door", 25)]
    assert_crops_match_frames(dataset.records)
    assert len(read_dataset(site_directory, crops_per_track=None).records) == 15
    for path in (site_directory, site_directory / "Door.avi", site_directory / "Door.txt"):
        assert read_images([path]).records == dataset.records


@pytest.mark.parametrize(
    ("frame_directory", "name_template", "frame_offset", "boxes_name"),
    [
        ("a/img1", "{:06d}.png", 0, "a.txt"),
        ("unpacked/a/img1", "{}.png", 0, "unpacked/a.TXT"),
        ("a", "frame_{:04d}.png", -1, "a.txt"),
        ("a/img1", "{}.png", 300, "a.txt"),
    ],
)
def test_frame_directory_variants_are_read(
    tmp_path, frame_directory, name_template, frame_offset, boxes_name
):
    write_frames(tmp_path / frame_directory, name_template, frame_offset)
    write_text(tmp_path / boxes_name)
    dataset = read_dataset(tmp_path)
    assert len(dataset.records) == 13 and dataset.records[0].camera == "a"
    assert_crops_match_frames(dataset.records)


@pytest.mark.parametrize(
    ("row_suffixes", "expected_tracks"),
    [(["1,1,0.8", "0,1,1", "1,7,1"], ["1"]), (["1,3.5,7,0", "0,-1,-1,-1", "1,-1,-1,-1"], ["1", "3"])],
    ids=["MOT17", "MOT15"],
)
def test_ground_truth_rows_are_filtered_by_flag_and_class(tmp_path, row_suffixes, expected_tracks):
    write_frames(tmp_path / "a/frames")
    write_text(tmp_path / "a/seqinfo.ini", "[Sequence]\nimDir=frames\nframeRate=14\nseqLength=999\n")
    lines = [
        f"1,{track},{30 * track},5,16,40,{suffix}\n" for track, suffix in enumerate(row_suffixes, start=1)
    ]
    write_text(tmp_path / "a/gt/gt.txt", "".join(lines))
    for path in (tmp_path, tmp_path / "a"):
        dataset = read_dataset(path)
        assert dataset.tracks.tolist() == expected_tracks and dataset.sequences[0].frame_rate == 14


@pytest.mark.parametrize(
    "mot_text",
    [
        MOT_TEXT.replace(",", ", "),
        MOT_TEXT.replace(",", " "),
        MOT_TEXT.replace(",", "\t").encode("utf-16"),
        MOT_TEXT.replace(",", ";").replace(";11;", ";11,2;"),
        MOT_TEXT.replace(",", ".0,").replace("0.9.0", "0.9"),
        MOT_TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        "frame,id,left,top,width,height\n# comment\n" + MOT_TEXT + MOT_TEXT,
        "\n".join(reversed(MOT_ROWS)),
        "\n".join(f"{int(row.partition(',')[0]) - 1},{row.partition(',')[2]}" for row in MOT_ROWS),
    ],
    ids=["spaces", "no commas", "utf-16", "semicolons", "floats", "bom", "header", "reversed", "from 0"],
)
def test_mot_file_variants_produce_equal_records(site_directory, mot_text):
    expected_records = read_dataset(site_directory, check=False).records
    write_text(site_directory / "Door.txt", mot_text)
    assert read_dataset(site_directory, check=False).records == expected_records


def test_occluded_boxes_are_not_selected(site_directory):
    rows = [f"{frame},1,11,5,16,40" for frame in range(1, 21)] + [
        f"{frame},2,15,9,16,40" for frame in range(6, 16)
    ]
    write_text(site_directory / "Door.txt", "\n".join(rows))
    frames = {record.frame for record in read_dataset(site_directory).records if record.track == "1"}
    assert len(frames) == 8 and frames.isdisjoint(range(6, 16))


@pytest.mark.parametrize(
    ("mot_text", "expected_message"),
    [
        ("1,-1,11,5,16,40,0.9\n2,-1,11,5,16,40,0.9", "detections with no track ids"),
        ("1,0,11,5,16,40\n1,0,41,5,16,40", "detections with no track ids"),
        (MOT_TEXT + "25,1,11,5,16,40", r"frame 25; .*Door.txt, line 16.*past the end .* 20 readable frames"),
        ("1,1,500,300,60,160", "1 of 1 boxes lie outside the 128x64 frame"),
        ("1,1,0.1,0.2,0.1,0.5", "fractions"),
        (MOT_TEXT + "3,1,11,5", "line 16: '3,1,11,5' is not a MOT row"),
        ("a note about the video", "line 1.* not a MOT row"),
        ("", "no usable box"),
    ],
)
def test_invalid_mot_file_raises_with_cause(site_directory, mot_text, expected_message):
    write_text(site_directory / "Door.txt", mot_text)
    with pytest.raises(InputError, match=expected_message):
        read_dataset(site_directory)


def test_unreadable_video_raises_or_is_skipped(site_directory):
    write_text(site_directory / "hall.mp4", "not a video")
    assert "no MOT file: 'hall.mp4'" in read_dataset(site_directory).notes[1]
    with pytest.raises(InputError, match=r"hall\.mp4 has no boxes"):
        read_dataset(site_directory / "hall.mp4")
    write_text(site_directory / "hall.txt")
    with pytest.raises(InputError, match=r"hall\.mp4 cannot be read: .*codec.*`skip_unreadable`"):
        read_dataset(site_directory)
    assert len(read_dataset(site_directory, skip_unreadable=True).records) == 13


def test_missing_frame_files_raise_or_are_skipped(tmp_path):
    write_frames(tmp_path / "a/img1")
    write_text(tmp_path / "a.txt", MOT_TEXT + "21,1,11,5,16,40")
    with pytest.raises(InputError, match="line 16: frame 21 is past the end"):
        read_dataset(tmp_path)
    assert len(read_dataset(tmp_path, skip_unreadable=True).records) == 13


def test_rewrite_mot_files_preserves_all_rows(site_directory):
    extra_rows = ["3,-1,1,1,9,9,0.2", "4,4,1,1,0,0,1", "5,5,900,1,9,9,1"]
    write_text(
        site_directory / "Door.txt", "frame;id\r\n" + "\r\n".join(MOT_ROWS + extra_rows).replace(",", ";")
    )
    dataset = read_dataset(site_directory)
    assert [timeline.track for timeline in dataset.timelines] == list("12345") and set(dataset.tracks) == set(
        "123"
    )
    texts_by_camera = rewrite_mot_files(dataset, {("Door", "1"): 2, ("Door", "2"): 1, ("Door", "3"): 2})
    rows = [line.split(",") for line in texts_by_camera["Door"].splitlines()]
    assert [row.pop(1) for row in rows] == [*"222222222211112", "-1", "3", "4"]
    assert rows == [[cells[0], *cells[2:]] for cells in (row.split(",") for row in MOT_ROWS + extra_rows)]


def test_each_frame_is_decoded_once_for_reading_hashing_and_cropping(site_directory, monkeypatch):
    write_frames(site_directory / "hall/img1")
    write_text(site_directory / "hall.txt")
    call_counts, original_advance_frame, original_crop = (
        Counter(),
        VideoReader.advance_frame,
        Image.Image.crop,
    )
    monkeypatch.setattr(
        VideoReader,
        "advance_frame",
        lambda video: (call_counts.update(["video"]), original_advance_frame(video)),
    )
    monkeypatch.setattr(
        Image.Image, "crop", lambda image, box: (call_counts.update(["crop"]), original_crop(image, box))[1]
    )
    progress_calls = []
    dataset = read_dataset(
        site_directory, n_jobs=1, progress=lambda *progress_counts: progress_calls.append(progress_counts)
    )
    for path in [site_directory / "Door.avi", *(site_directory / "hall/img1").iterdir()]:
        path.unlink()
    assert_crops_match_frames(dataset.records)
    assert all(hash_image(record) == hash_image(read_image(record)) for record in dataset.records)
    file_count = len({record.path for record in dataset.records}) - 1
    assert (
        call_counts == {"video": FRAME_COUNT, "crop": 13}
        and progress_calls[-1] == (FRAME_COUNT + file_count,) * 2
    )


def test_worker_process_reads_crops_without_the_video(site_directory):
    record = read_dataset(site_directory).records[-1]
    (site_directory / "Door.avi").unlink()
    worker_script = (
        "import pickle, sys; from reidfuse.data import read_image;"
        "print(read_image(pickle.load(sys.stdin.buffer))[0, 0])"
    )
    worker_output = subprocess.check_output([sys.executable, "-c", worker_script], input=pickle.dumps(record))
    assert worker_output.decode().strip("[] \r\n").split() == ["120", "0", "20"]


def test_record_without_valid_store_decodes_the_video(site_directory):
    records = pickle.loads(
        pickle.dumps(read_dataset(site_directory).records[-2:])
    )  # The dataset's store is closed.
    modified_record = replace(read_dataset(site_directory).records[0], frame=7, box=(0, 0, 8, 8))
    assert_crops_match_frames(
        [*records, modified_record, read_dataset(site_directory, check=False).records[3]]
    )


def test_peak_memory_is_below_total_crop_size(tmp_path):
    write_video(tmp_path / "a.avi", 200)
    write_text(
        tmp_path / "a.txt",
        "\n".join(f"{frame},{frame},1,1,{FRAME_WIDTH},{FRAME_HEIGHT}" for frame in range(1, 201)),
    )
    read_dataset(tmp_path, check=False)  # Loads the lazy imports.
    tracemalloc.start()
    dataset = read_dataset(tmp_path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(dataset.records) == 200 and peak_bytes < 200 * FRAME_WIDTH * FRAME_HEIGHT * 3 / 4


def test_manifest_with_video_paths_separates_tracks_by_video(site_directory):
    write_video(site_directory / "later.avi")
    lines = [
        f"{video},a,{frame},1,10,4,16,40" for video in ("Door.avi", "later.avi") for frame in range(1, 13)
    ]
    lines += ["Door.avi,a,12,2,60,8,20,50", "Door.avi,a,3,,90,8,20,50"]
    write_text(site_directory / "list.csv", "\n".join(["path,camera,frame,track,x,y,width,height", *lines]))
    dataset = read_images([site_directory / "list.csv"])
    assert Counter(dataset.tracks.tolist()) == {"": 1, "2": 1, "Door.avi/1": 8, "later.avi/1": 8}
    assert [len(timeline.frames) for timeline in dataset.timelines] == [1, 12, 12]
    assert find_concurrent_tracks(dataset.timelines).tolist() == [[0, 1]]
    assert_crops_match_frames(dataset.records)


def test_boxes_in_one_frame_file_are_concurrent(tmp_path):
    write_frames(tmp_path / "frames", "{}.png")
    rows = (
        "frames/2.png,1,0,0,9,9\nframes/10.png,1,0,0,9,9\nframes/10.png,2,20,0,9,9\nframes/11.png,3,0,0,9,9"
    )
    write_text(tmp_path / "list.csv", "path,track,x,y,width,height\n" + rows)
    timelines = read_dataset(tmp_path / "list.csv").timelines
    assert [timeline.frames.tolist() for timeline in timelines] == [[1, 2], [2], [3]]
    assert find_concurrent_tracks(timelines).tolist() == [[0, 1]]
