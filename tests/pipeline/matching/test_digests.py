from pathlib import Path

import numpy as np
from PIL import Image

from reidfuse.data import read_dataset, read_image
from reidfuse.pipeline import Matcher
from reidfuse.pipeline.matching.digests import compute_image_digests


def test_digest_depends_only_on_pixels(crops_directory, tmp_path):
    record = read_dataset(crops_directory).records[0]
    pixels = read_image(record)
    Image.fromarray(pixels).save(tmp_path / "copy.bmp")
    modified_pixels = pixels.copy()
    modified_pixels[0, 0, 0] ^= 1

    *digests, modified_digest = compute_image_digests(
        [record, tmp_path / "copy.bmp", pixels, modified_pixels]
    )

    assert len(set(digests)) == 1
    assert modified_digest != digests[0]


def test_model_file_stores_training_digests(model_path, training_people):
    expected = np.sort(compute_image_digests(training_people[0]))

    np.testing.assert_array_equal(Matcher.load(model_path).model_.training_digests, expected)


def test_format_1_model_has_no_training_digests():
    assert Matcher.load(Path(__file__).with_name("files") / "format-1.model").model_.training_digests is None
