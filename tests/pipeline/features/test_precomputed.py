import shutil

import numpy as np
import pytest

from reidfuse.data import Record, hash_image, write_demo
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Crop
from reidfuse.pipeline.features import precomputed
from reidfuse.pipeline.features.precomputed import PrecomputedExtractor

IMAGE_NAME = "cam_a/0001_01.png"


def test_extracted_file_identifies_images_by_content(run_cli, tmp_path):
    extracted_dataset, unextracted_dataset = (
        write_demo(tmp_path / str(seed), n_people=2, seed=seed) for seed in range(2)
    )
    run_cli("extract", extracted_dataset, "--features", "lab", "--out", file := tmp_path / "features.npz")
    arrays, extractor = dict(np.load(file)), PrecomputedExtractor(str(file), "lab")
    expected = arrays["lab"][arrays["paths"] == IMAGE_NAME]

    with pytest.raises(InputError, match="no descriptor for"):
        extractor.transform([unextracted_dataset / IMAGE_NAME])
    assert np.array_equal(
        extractor.transform([shutil.copy(extracted_dataset / IMAGE_NAME, tmp_path / "copy.png")]), expected
    )

    del arrays["image_hashes"]  # As in a file of version 0.2.
    np.savez(file, **arrays)
    assert np.array_equal(extractor.transform([unextracted_dataset / IMAGE_NAME]), expected)


def test_extracted_file_distinguishes_boxes_of_one_image(run_cli, crops_directory, tmp_path):
    boxes = [(0, 0, 20, 40), (5, 40, 20, 40)]
    rows = [
        f"{crops_directory / IMAGE_NAME},{index},{','.join(map(str, box))}" for index, box in enumerate(boxes)
    ]
    (manifest := tmp_path / "boxes.csv").write_text("\n".join(["path,person,x,y,width,height", *rows]))
    run_cli("extract", manifest, "--features", "lab", "--out", file := tmp_path / "boxes.npz")
    extractor = PrecomputedExtractor(str(file), "lab")

    actual = extractor.transform([Record(crops_directory / IMAGE_NAME, IMAGE_NAME, box=box) for box in boxes])

    assert np.array_equal(actual, np.load(file)["lab"]) and not np.array_equal(*actual)
    with pytest.raises(InputError, match="no descriptor for"):
        extractor.transform([crops_directory / IMAGE_NAME])


def test_image_hash_matches_recorded_value(tmp_path):
    (path := tmp_path / "a.png").write_bytes(b"content")

    assert hash_image(path) == "8098670da689e1a93f4edc0bf46737cd"


def test_cyclic_access_reads_each_matrix_once(crops_directory, tmp_path, monkeypatch):
    keys, read_keys, read_arrays = list("abcdefghi"), [], precomputed.read_arrays
    np.savez(file := tmp_path / "many.npz", paths=[IMAGE_NAME], **{key: [[ord(key)]] for key in keys})

    def record_keys(*arguments):
        read_keys.extend(arrays := read_arrays(*arguments))
        return arrays

    monkeypatch.setattr(precomputed, "read_arrays", record_keys)
    descriptor_values = [
        PrecomputedExtractor(str(file), key).describe(Crop(crops_directory / IMAGE_NAME))[0]
        for key in keys * 3
    ]

    assert descriptor_values == [ord(key) for key in keys * 3]
    assert [key for key in read_keys if key != "paths"] == keys
