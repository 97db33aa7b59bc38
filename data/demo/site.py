"""Write a synthetic site: a short video for each camera, with its tracks in a MOT file."""

import filecmp
import tempfile
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from reidfuse.data.demo.people import (
    CAMERAS,
    CROP_HEIGHT,
    CROP_WIDTH,
    SUPERSAMPLING_FACTOR,
    Camera,
    Painter,
    Person,
    draw_person,
    sample_color,
)
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.paths import expand_user_path
from reidfuse.data.utils.validation import check_integer

_SITE_CAMERAS = (
    replace(CAMERAS[0], name="door"),
    replace(CAMERAS[1], name="hall"),
    replace(CAMERAS[0], name="yard", gains=(0.95, 1.0, 0.97), gamma=1.0, yaw_range=(0.2, 0.7)),
)
_FRAME_WIDTH, _FRAME_HEIGHT, _FRAME_RATE = 384, 176, 10
_FRAMES_PER_TRACK, _FRAMES_BETWEEN_PEOPLE, _POSE_COUNT = 24, 6, 4


def write_demo_site(
    directory: str | PathLike[str], *, n_people: int = 30, n_cameras: int = 3, seed: int = 0
) -> Path:
    """Write ``<camera>.mp4`` and ``<camera>.txt`` for up to three cameras, and return the directory.

    Every person crosses each camera once, in random order, with ids that are unrelated between cameras.
    ``truth.csv`` has the columns camera, track and person. The people are those of `draw_people`.
    Raises `InputError` if one of those paths contains a different file.
    """
    check_integer(1, n_people=n_people, n_cameras=n_cameras)
    check_integer(0, seed=seed)
    if n_cameras > len(_SITE_CAMERAS):
        raise InputError(f"Set `n_cameras` to at most {len(_SITE_CAMERAS)}, not {n_cameras}.")
    directory = expand_user_path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    people = [Person(np.random.default_rng([seed, person_index])) for person_index in range(n_people)]
    truth_lines = ["camera,track,person\n"]
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as temporary_name:
        temporary_directory = Path(temporary_name)
        for camera_index, camera in enumerate(_SITE_CAMERAS[:n_cameras]):
            rng = np.random.default_rng([seed, camera_index, 1])
            person_order = rng.permutation(n_people)
            _write_camera_files(
                temporary_directory, camera, [people[person_index] for person_index in person_order], rng
            )
            truth_lines += [
                f"{camera.name},{track},{person_index + 1:04d}\n"
                for track, person_index in enumerate(person_order, 1)
            ]
        (temporary_directory / "truth.csv").write_text("".join(truth_lines), encoding="utf-8")
        target_paths = {path: directory / path.name for path in sorted(temporary_directory.iterdir())}
        for path, target_path in target_paths.items():
            if target_path.exists() and not filecmp.cmp(path, target_path, shallow=False):
                raise InputError(f"The demo would replace {target_path}. Choose a new or empty directory.")
        for path, target_path in target_paths.items():
            path.replace(target_path)
    return directory


def _write_camera_files(directory: Path, camera: Camera, people: list[Person], rng: Generator) -> None:
    import cv2  # Slow to import.

    # For each frame, the top, left, track id and sprite of each person in it.
    placements_by_frame: list[list[tuple[int, int, int, Image.Image]]] = [
        [] for _ in range((len(people) - 1) * _FRAMES_BETWEEN_PEOPLE + _FRAMES_PER_TRACK)
    ]
    for person_index, person in enumerate(people):
        is_leftward, top = rng.random() < 0.3, int(rng.integers(_FRAME_HEIGHT - CROP_HEIGHT))
        sprites = [_draw_sprite(person, camera, is_leftward, rng) for _ in range(_POSE_COUNT)]
        left_edges = np.linspace(0, _FRAME_WIDTH - CROP_WIDTH, _FRAMES_PER_TRACK, dtype=int).tolist()
        for frame_offset, left in enumerate(reversed(left_edges) if is_leftward else left_edges):
            placements_by_frame[person_index * _FRAMES_BETWEEN_PEOPLE + frame_offset].append(
                (top, left, person_index + 1, sprites[frame_offset % _POSE_COUNT])
            )

    background = _draw_scene(camera, rng)
    intensity_levels = np.arange(256)[:, None] / 255
    color_table = (
        np.clip(255 * intensity_levels**camera.gamma * camera.gains, 0, 255)
        .astype(np.uint8)
        .T.ravel()
        .tolist()
    )
    video_path, mot_lines = directory / f"{camera.name}.mp4", []
    writer = cv2.VideoWriter(str(video_path), cv2.VideoWriter.fourcc(*"mp4v"), _FRAME_RATE, background.size)
    if not writer.isOpened():
        raise OSError(f"OpenCV cannot write the MPEG-4 video {video_path}. Install opencv-python-headless.")
    for frame, placements in enumerate(placements_by_frame, start=1):
        image = background.copy()
        for top, left, track, sprite in sorted(placements):  # A person lower in the frame is in front.
            image.paste(sprite, (left, top), sprite)
            mot_lines.append(f"{frame},{track},{left + 1},{top + 1},{CROP_WIDTH},{CROP_HEIGHT},1,-1,-1,-1\n")
        writer.write(cv2.cvtColor(np.asarray(image.point(color_table)), cv2.COLOR_RGB2BGR))
    writer.release()
    video_path.with_suffix(".txt").write_text("".join(mot_lines), encoding="utf-8")


def _draw_sprite(person: Person, camera: Camera, is_mirrored: bool, rng: Generator) -> Image.Image:
    canvas = Image.new("RGBA", (CROP_WIDTH * SUPERSAMPLING_FACTOR, CROP_HEIGHT * SUPERSAMPLING_FACTOR))
    draw_person(
        Painter(canvas, CROP_WIDTH / 2 + rng.normal(0, 1), 2, rng.uniform(0.93, 1)), person, camera, rng
    )
    sprite = canvas.reduce(SUPERSAMPLING_FACTOR)
    return ImageOps.mirror(sprite) if is_mirrored else sprite


def _draw_scene(camera: Camera, rng: Generator) -> Image.Image:
    scene = Image.new("RGB", (_FRAME_WIDTH, _FRAME_HEIGHT), sample_color(camera.wall_colors, rng))
    image_draw, horizon_y = ImageDraw.Draw(scene), _FRAME_HEIGHT // 2
    for left in range(0, _FRAME_WIDTH, 40):
        corners = (left, rng.uniform(0, 40), left + rng.uniform(15, 35), horizon_y)
        image_draw.rectangle(corners, sample_color(camera.wall_colors, rng, 7))
    image_draw.rectangle((0, horizon_y, *scene.size), sample_color(camera.ground_colors, rng))
    return scene.filter(ImageFilter.GaussianBlur(1.2))
