import io

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="session")
def small_png():
    buffer = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(16, 8, 3), dtype=np.uint8)).save(
        buffer, "PNG"
    )
    return buffer.getvalue()


@pytest.fixture
def write_tree(tmp_path):
    """Return a function that writes a distinct small image for each name, and returns their directory."""

    def write_images(image_names, directory_name="data"):
        for image_name in image_names:
            path = tmp_path / directory_name / image_name
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(list(image_name.encode())).bytes(16 * 8 * 3)
            Image.frombytes("RGB", (8, 16), pixels).save(path, "BMP")
        return tmp_path / directory_name

    return write_images


@pytest.fixture
def corrupt_bytes():
    """Return a function that truncates `content`, or overwrites, deletes, inserts or repeats random bytes."""

    def corrupt_content(content, rng):
        content = bytearray(content)
        for _ in range(rng.integers(1, 5)):
            offset, byte_count = rng.integers(len(content) + 1), rng.integers(1, 9)
            random_bytes = (
                rng.bytes(byte_count)
                if rng.random() < 0.5
                else bytes(rng.choice(list(b'",;\n\r-.09[]{}\\'), byte_count).tolist())
            )
            match rng.integers(5):
                case 0:
                    del content[offset:]
                case 1:
                    content[offset : offset + byte_count] = random_bytes
                case 2:
                    del content[offset : offset + byte_count]
                case 3:
                    content[offset:offset] = random_bytes[:2]
                case 4:
                    content[offset:offset] = content[offset : offset + 8 * byte_count]
        return bytes(content)

    return corrupt_content
