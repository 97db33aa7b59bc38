"""Draw synthetic people, and write them as a two-camera dataset of crops."""

from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from reidfuse.data.decoding.images import read_image
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.files import write_bytes
from reidfuse.data.utils.paths import expand_user_path

CROP_HEIGHT, CROP_WIDTH = 128, 48
SUPERSAMPLING_FACTOR = 3  # For antialiasing.

Color = tuple[int, int, int]
Point = tuple[float, float]

# The palettes are small, so that many persons have similar colors and matching is not trivial.
_TOP_COLORS = [
    (44, 58, 96), (226, 224, 218), (38, 40, 46), (186, 52, 50), (66, 120, 186), (134, 136, 142),
    (72, 122, 84), (226, 182, 70), (214, 132, 156), (120, 44, 62), (220, 122, 56), (58, 146, 150),
]  # fmt: skip
_BOTTOM_COLORS = [(58, 80, 122), (36, 37, 43), (170, 150, 114), (104, 132, 168)]
_SKIN_COLORS = [(238, 200, 172), (220, 172, 134), (184, 132, 96), (138, 94, 66), (98, 66, 50)]
_HAIR_COLORS = [(30, 26, 26), (78, 52, 36), (132, 82, 44), (200, 168, 104), (168, 166, 164)]
_SHOE_COLORS = [(30, 30, 32), (228, 228, 226), (96, 64, 44)]
_CLOTHING_PATTERNS = ["plain", "jacket", "print", "band", "stripes", "checks"]


class Person:
    """The randomly sampled appearance of one person."""

    def __init__(self, rng: Generator) -> None:
        self.skin_color = sample_color(_SKIN_COLORS, rng)
        self.hair_color = sample_color(_HAIR_COLORS, rng)
        self.top_color = sample_color(_TOP_COLORS, rng)
        self.accent_color = sample_color(_TOP_COLORS, rng)
        self.bottom_color = sample_color(_BOTTOM_COLORS, rng)
        self.shoe_color = sample_color(_SHOE_COLORS, rng)
        self.bag_color = sample_color(_TOP_COLORS, rng) if rng.random() < 0.4 else None
        self.pattern = rng.choice(_CLOTHING_PATTERNS, p=[0.45, 0.2, 0.15, 0.08, 0.07, 0.05])
        self.has_long_hair, self.has_long_sleeves = rng.random() < 0.35, rng.random() < 0.55
        self.legwear = rng.choice(["trousers", "shorts", "skirt"], p=[0.76, 0.14, 0.1])
        self.half_width = rng.uniform(9.5, 12)


@dataclass(frozen=True)
class Camera:
    """The color response, viewing angle and background colors of one camera."""

    name: str
    gains: tuple[float, float, float]
    gamma: float
    yaw_range: tuple[float, float]  # Body angles: 0 faces the camera, 1 is in profile.
    wall_colors: list[Color]
    ground_colors: list[Color]


CAMERAS = (
    Camera(
        name="cam_a",
        gains=(1.05, 1.0, 0.9),
        gamma=0.92,
        yaw_range=(0.0, 0.35),
        wall_colors=[(150, 176, 128), (112, 146, 100), (180, 192, 200), (186, 170, 144)],
        ground_colors=[(184, 178, 164), (164, 160, 154)],
    ),
    Camera(
        name="cam_b",
        gains=(0.88, 0.93, 1.02),
        gamma=1.08,
        yaw_range=(0.45, 1.0),
        wall_colors=[(172, 122, 102), (150, 158, 170), (206, 200, 188), (110, 128, 140)],
        ground_colors=[(136, 138, 144), (168, 160, 150)],
    ),
)


def draw_people(n_people: int, seed: int = 0) -> tuple[NDArray[np.uint8], NDArray[np.str_], NDArray[np.str_]]:
    """Draw each person once for each of two cameras.

    People differ in width and clothes; cameras in illumination, angle and background. A person's
    images depend on `seed` and on the person's index, not on `n_people`.

    Returns
    -------
    images : uint8 ndarray of shape (2 * n_people, 128, 48, 3)
        Ordered by person: even rows are from cam_a, odd rows from cam_b.
    persons, cameras : str ndarray of shape (2 * n_people,)
    """
    if n_people < 1 or seed < 0:
        raise InputError(f"Expected `n_people` >= 1 and `seed` >= 0, got {n_people} and {seed}.")
    images = []
    for person_index in range(n_people):
        rng = np.random.default_rng([seed, person_index])
        person = Person(rng)
        images += [_render_crop(person, camera, rng) for camera in CAMERAS]
    persons = np.repeat([f"{person_index + 1:04d}" for person_index in range(n_people)], len(CAMERAS))
    return np.stack(images), persons, np.tile([camera.name for camera in CAMERAS], n_people)


def write_demo(directory: str | PathLike[str], *, n_people: int = 200, seed: int = 0) -> Path:
    """Save the images of `draw_people` as ``<camera>/<person>_01.png``, and return the directory.

    Raises `InputError` if one of those paths contains a different image.
    """
    directory = expand_user_path(directory)
    images, persons, cameras = draw_people(n_people, seed)
    paths = [directory / camera / f"{person}_01.png" for person, camera in zip(persons, cameras, strict=True)]
    for path, image in zip(paths, images, strict=True):
        if path.exists() and not np.array_equal(read_image(path), image):
            raise InputError(f"The demo would replace {path}. Choose a new or empty directory.")
    for path, image in zip(paths, images, strict=True):
        buffer = BytesIO()
        Image.fromarray(image).save(buffer, "PNG", compress_level=1)
        write_bytes(path, buffer.getvalue())
    return directory


def sample_color(palette: list[Color], rng: Generator, noise_std: float = 2) -> Color:
    """Sample a color, with a bias to the start of `palette`, and add Gaussian noise."""
    return _scale_color(palette[int(len(palette) * rng.random() ** 2.3)] + rng.normal(0, noise_std, 3), 1)


def _scale_color(color: Color | NDArray[np.float64], factor: float) -> Color:
    red, green, blue = (min(max(int(channel * factor), 0), 255) for channel in color)
    return red, green, blue


class Painter:
    """Draws in the pixel coordinates of the output crop, with x relative to the body's axis."""

    def __init__(
        self, canvas: Image.Image, origin_x: float = 0, origin_y: float = 0, scale: float = 1
    ) -> None:
        self.image_draw = ImageDraw.Draw(canvas)
        self.origin_x, self.origin_y, self.scale = origin_x, origin_y, scale

    def _transform_points(self, points: list[Point]) -> list[Point]:
        output_points = [(self.origin_x + x * self.scale, self.origin_y + y * self.scale) for x, y in points]
        return [(x * SUPERSAMPLING_FACTOR, y * SUPERSAMPLING_FACTOR) for x, y in output_points]

    def draw_ellipse(self, x: float, y: float, half_width: float, half_height: float, color: Color) -> None:
        corners = [(x - half_width, y - half_height), (x + half_width, y + half_height)]
        self.image_draw.ellipse(self._transform_points(corners), color)

    def draw_box(
        self, left: float, top: float, right: float, bottom: float, color: Color, radius: float = 0
    ) -> None:
        corners = [(round(x), round(y)) for x, y in self._transform_points([(left, top), (right, bottom)])]
        self.image_draw.rounded_rectangle(corners, round(radius * SUPERSAMPLING_FACTOR), color)

    def draw_polygon(self, points: list[Point], color: Color) -> None:
        self.image_draw.polygon(self._transform_points(points), color)

    def draw_limb(self, start: Point, end: Point, thickness: float, color: Color) -> None:
        self.image_draw.line(
            self._transform_points([start, end]), color, round(thickness * self.scale * SUPERSAMPLING_FACTOR)
        )
        for x, y in (start, end):
            self.draw_ellipse(x, y, thickness / 2, thickness / 2, color)


def _render_crop(person: Person, camera: Camera, rng: Generator) -> NDArray[np.uint8]:
    canvas = _draw_background(camera, rng)
    if rng.random() < 0.3:  # Add a second person in the background.
        center_x = CROP_WIDTH / 2 + rng.choice([-1, 1]) * rng.uniform(16, 26)
        draw_person(Painter(canvas, center_x, rng.uniform(-6, 4), 0.85), Person(rng), camera, rng)
    body_scale = rng.uniform(0.84, 1.02)
    painter = Painter(
        canvas, CROP_WIDTH / 2 + rng.normal(0, 2.5), (1 - body_scale) * CROP_HEIGHT * rng.random(), body_scale
    )
    draw_person(painter, person, camera, rng)
    image = canvas.reduce(SUPERSAMPLING_FACTOR).filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.6)))
    pixels = np.asarray(image) / 255
    return _apply_exposure(pixels[:, ::-1] if rng.random() < 0.5 else pixels, camera, rng)


def draw_person(painter: Painter, person: Person, camera: Camera, rng: Generator) -> None:
    """Draw `person` in a random pose."""
    yaw = rng.uniform(*camera.yaw_range)
    half_width = person.half_width * (1 - 0.3 * yaw)
    stride = rng.uniform(-1, 1) * (2 + 9 * yaw)
    _draw_legs(painter, person, half_width, stride, yaw)
    _draw_torso(painter, person, half_width, stride, yaw)
    _draw_head(painter, person, yaw)


def _draw_background(camera: Camera, rng: Generator) -> Image.Image:
    canvas = Image.new("RGB", (CROP_WIDTH, CROP_HEIGHT), sample_color(camera.wall_colors, rng, 7))
    image_draw = ImageDraw.Draw(canvas)
    horizon_y = rng.uniform(35, 85)
    for _ in range(4):
        x, y = rng.uniform(-10, CROP_WIDTH), rng.uniform(-20, horizon_y - 10)
        corners = (x, y, x + rng.uniform(5, 22), y + rng.uniform(15, 60))
        image_draw.rectangle(corners, sample_color(camera.wall_colors, rng, 7))
    ground_color = sample_color(camera.ground_colors, rng)
    image_draw.rectangle((0, horizon_y, CROP_WIDTH, CROP_HEIGHT), ground_color)
    slope = rng.uniform(-10, 10)
    for y in np.arange(horizon_y + 8, CROP_HEIGHT, rng.uniform(14, 26)):
        image_draw.line((0, y, CROP_WIDTH, y + slope), _scale_color(ground_color, 0.86))
    image_draw.ellipse((6, 114, 42, 126), _scale_color(ground_color, 0.74))
    blurred_canvas = canvas.filter(ImageFilter.GaussianBlur(1.2))
    return blurred_canvas.resize(
        (CROP_WIDTH * SUPERSAMPLING_FACTOR, CROP_HEIGHT * SUPERSAMPLING_FACTOR), Image.Resampling.NEAREST
    )


def _draw_legs(painter: Painter, person: Person, half_width: float, stride: float, yaw: float) -> None:
    for side, brightness in ((-1, 0.86), (1, 1.0)):
        hip = (side * half_width * 0.45 * (1 - 0.6 * yaw), 68.0)
        knee = (hip[0] + side * stride * 0.6 + yaw, 92.0)
        ankle = (hip[0] + side * stride, 116 - abs(stride) * 0.15)
        cloth_color = _scale_color(person.bottom_color, brightness)
        skin_color = _scale_color(person.skin_color, brightness)
        painter.draw_limb(
            knee, ankle, *((7.5, cloth_color) if person.legwear == "trousers" else (5.5, skin_color))
        )
        painter.draw_limb(hip, knee, *((7, skin_color) if person.legwear == "skirt" else (9.5, cloth_color)))
        shoe_color = _scale_color(person.shoe_color, brightness)
        painter.draw_ellipse(ankle[0] + 2 * yaw, ankle[1] + 4, 4 + 2 * yaw, 2.8, shoe_color)
    hem_offset, hem_y = (3, 92) if person.legwear == "skirt" else (-1, 74)
    waist_half_width, hem_half_width = half_width - 1, half_width + hem_offset
    painter.draw_polygon(
        [(-waist_half_width, 60), (waist_half_width, 60), (hem_half_width, hem_y), (-hem_half_width, hem_y)],
        person.bottom_color,
    )


def _draw_torso(painter: Painter, person: Person, half_width: float, stride: float, yaw: float) -> None:
    def draw_arm(side: int, brightness: float) -> None:
        shoulder = (side * (half_width + 0.5) * (1 - 0.85 * yaw), 28.0)
        elbow = (shoulder[0] + side * (2 - 2 * yaw - 0.4 * stride), 46.0)
        wrist = (elbow[0] - side * 0.6 * stride + 2 * yaw, 62.0)
        sleeve_color = _scale_color(person.top_color, brightness)
        skin_color = _scale_color(person.skin_color, brightness)
        painter.draw_ellipse(wrist[0], wrist[1] + 3, 2.3, 3, skin_color)
        painter.draw_limb(elbow, wrist, *((5, sleeve_color) if person.has_long_sleeves else (4, skin_color)))
        painter.draw_limb(shoulder, elbow, 6, sleeve_color)

    if person.bag_color:
        bag_left = -half_width - 7 * yaw
        painter.draw_box(bag_left, 27, 0, 56, person.bag_color, 4)
    draw_arm(1, 0.8)
    painter.draw_limb((0, 18), (0, 24), 5.5, _scale_color(person.skin_color, 0.88))
    painter.draw_box(-half_width, 23, half_width, 66, person.top_color, 4)
    _draw_pattern(painter, person, half_width, yaw)
    if person.bag_color:
        for side in (-1, 1) if yaw < 0.4 else (1,):
            painter.draw_limb(
                (side * half_width * 0.55, 24.5), (side * half_width * 0.7, 46), 2, person.bag_color
            )
    draw_arm(-1, 0.9)


def _draw_pattern(painter: Painter, person: Person, half_width: float, yaw: float) -> None:
    # The chest pattern shifts to the edge and narrows as the body rotates.
    chest_x, visible_fraction = half_width * 0.8 * yaw, 1 - 0.75 * yaw
    if person.pattern in ("stripes", "checks"):
        thickness = 2.5 if person.pattern == "stripes" else 1
        for y in range(29, 63, 6):
            painter.draw_box(-half_width, y, half_width, y + thickness, person.accent_color)
    if person.pattern == "checks":
        for x in np.linspace(-0.65, 0.65, 4) * half_width:
            painter.draw_box(x - 0.5, 25, x + 0.5, 65, person.accent_color)
    elif person.pattern == "band":
        painter.draw_box(-half_width, 36, half_width, 46, person.accent_color)
    elif person.pattern == "jacket":
        painter.draw_box(
            chest_x - 4 * visible_fraction, 24, chest_x + 4 * visible_fraction, 65, person.accent_color
        )
    elif person.pattern == "print":
        painter.draw_ellipse(chest_x, 40, 5.5 * visible_fraction, 6, person.accent_color)


def _draw_head(painter: Painter, person: Person, yaw: float) -> None:
    if person.has_long_hair:
        painter.draw_box(-7 - yaw, 8, 7 - 7 * yaw, 28, person.hair_color, 3)
    painter.draw_ellipse(-0.6 * yaw, 10, 6.8, 7.5, person.hair_color)
    painter.draw_ellipse(2.4 * yaw, 13.8, 5.3 - yaw, 6.6, person.skin_color)
    painter.draw_ellipse(0.8 * yaw, 7, 5.8, 3.2, person.hair_color)


def _apply_exposure(pixels: NDArray[np.float64], camera: Camera, rng: Generator) -> NDArray[np.uint8]:
    """Apply the camera's color cast, random illumination, and sensor noise."""
    gains = np.array(camera.gains) * np.exp(rng.normal(0, 0.13) + rng.normal(0, 0.04, 3))
    gradient_x = np.linspace(-1, 1, CROP_WIDTH)[None, :, None] * rng.normal(0, 0.12)
    gradient_y = np.linspace(-1, 1, CROP_HEIGHT)[:, None, None] * rng.normal(0, 0.1)
    exposed_pixels = pixels ** (camera.gamma * rng.uniform(0.9, 1.1)) * gains * (1 + gradient_x + gradient_y)
    return np.clip(exposed_pixels * 255 + rng.normal(0, 2.5, exposed_pixels.shape), 0, 255).astype(np.uint8)
