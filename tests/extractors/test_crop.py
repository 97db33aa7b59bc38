import numpy as np
import pytest

from reidfuse.extractors import Crop


@pytest.mark.parametrize("height", [100, 128, 256])
def test_downscaling_averages_for_any_height(height):
    image = np.zeros((height, 4 * 48, 3), np.uint8)
    image[:, 2::4] = 200

    assert (Crop(image).rgb == 50).all()


def test_crop_copies_input_buffer():
    buffer = np.zeros((128, 48, 3), np.uint8)
    crop = Crop(buffer)

    buffer[:] = 255

    assert not crop.rgb.any()
