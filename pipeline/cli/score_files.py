"""Fusion of distance matrices that are stored in NumPy archives."""

import numpy as np

from reidfuse.data.utils.errors import InputError
from reidfuse.fusion import ScoreFusion
from reidfuse.pipeline.registry import get_class
from reidfuse.pipeline.runtime.io import PathLike, read_arrays, write_arrays

PERSON_KEYS, CAMERA_KEYS = ("probe_persons", "gallery_persons"), ("probe_cameras", "gallery_cameras")
LABEL_KEYS = (*PERSON_KEYS, *CAMERA_KEYS, "probe_paths", "gallery_paths")
ERROR_HINT = "Use numpy.savez: one probe × gallery matrix per key, and persons as strings or integers."


def fuse_files(
    train_path: PathLike, test_path: PathLike, output_path: PathLike, normalizer: str, weighting: str
) -> dict[str, float]:
    """Fit on `train_path`, write the fusion of `test_path` to `output_path`, and return the weights."""
    fusion = ScoreFusion(get_class("normalizer", normalizer)(), get_class("weighting", weighting)())
    train_arrays, test_arrays = read_arrays(train_path, ERROR_HINT), read_arrays(test_path, ERROR_HINT)
    for key in PERSON_KEYS:
        if key not in train_arrays:
            available_keys = ", ".join(train_arrays) or "nothing"
            raise InputError(f"{train_path} has no {key!r}, only {available_keys}. {ERROR_HINT}")
    for key in (*PERSON_KEYS, *CAMERA_KEYS):
        if key in train_arrays and train_arrays[key].dtype.kind not in "biufSU":
            raise InputError(f"{train_path} has {train_arrays[key].dtype} under {key!r}. {ERROR_HINT}")
    train_labels = [train_arrays.get(key) for key in (*PERSON_KEYS, *CAMERA_KEYS)]
    try:
        fusion.fit(_select_matrices(train_arrays), *train_labels)  # type: ignore[arg-type]
    except (InputError, UnicodeDecodeError) as error:
        raise InputError(f"{train_path}: {error}") from error
    try:
        distances = fusion.transform(_select_matrices(test_arrays))
    except (InputError, UnicodeDecodeError) as error:
        raise InputError(f"{test_path}: {error}") from error
    matrix_names = list(_select_matrices(train_arrays))
    label_columns = {key: test_arrays[key] for key in LABEL_KEYS if key in test_arrays}
    write_arrays(
        output_path,
        {"distances": distances, "weights": fusion.weights_, "names": matrix_names, **label_columns},
    )
    return dict(zip(matrix_names, fusion.weights_.tolist(), strict=True))


def _select_matrices(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {key: array for key, array in arrays.items() if key not in LABEL_KEYS}
