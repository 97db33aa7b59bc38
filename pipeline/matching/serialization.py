"""The model file: a NumPy archive with a JSON header, and no pickle."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors.tables import hash_tables
from reidfuse.fusion import Calibration, ScoreFusion
from reidfuse.fusion.calibration import ImpostorModel, OddsCurve
from reidfuse.metrics import NATIVE_DISTANCES, CountSketch, Descriptors, RandomizedPCA, Span
from reidfuse.metrics.subspace.quantized_matrix import QuantizedMatrix
from reidfuse.pipeline.features.adapters import LearnerAdapter
from reidfuse.pipeline.features.groups import find_table_users, get_extractor_specs
from reidfuse.pipeline.matching.calibration import MatchCalibration
from reidfuse.pipeline.matching.camera_offset import CameraOffset
from reidfuse.pipeline.matching.model import FittedModel, GroupModel, ModelConfig
from reidfuse.pipeline.presets.loader import Preset, validate_preset
from reidfuse.pipeline.presets.networks import locate_networks
from reidfuse.pipeline.registry import NO_LEARNER, get_class
from reidfuse.pipeline.runtime.io import PathLike, read_arrays, write_arrays

FORMAT_NAME = "reidfuse-model"
FORMAT_VERSION = 2
ERROR_HINT = "Copy it again, or create a model with `reidfuse fit`."

FORMAT_1_TABLES_HASH = "44594ae897d1b75e752134ce570cf058"  # Format 1 stores none, and was fitted with these.

# Large matrices are quantized, with one scale per row. A projection's rounding errors average out over its
# rows, so with very many rows 8 bits keep the distances within 1 % of their standard deviation.
MIN_SIZE_FOR_INT16 = 20_000
MIN_SIZE_FOR_INT8, MIN_ROWS_FOR_INT8 = 3_000_000, 5000

BUILT_IN_CLASSES: dict[str, Any] = {
    "calibration": Calibration,
    "count-sketch": CountSketch,
    "fusion": ScoreFusion,
    "impostors": ImpostorModel,
    "learner-adapter": LearnerAdapter,
    "odds": OddsCurve,
    "span": Span,
    "thin-projection": RandomizedPCA,
} | {f"distance {name}": distance for name, distance in NATIVE_DISTANCES.items()}


def write_model(path: PathLike, model: FittedModel) -> None:
    """Write `model` to `path` atomically."""
    write_arrays(path, _serialize_model(model))


def compute_fingerprint(model: FittedModel) -> str:
    """Return the fingerprint that `model` has after `write_model` and `read_model`."""
    return model.fingerprint or _hash_header(_serialize_model(model))


def _hash_header(arrays: dict[str, np.ndarray]) -> str:
    return hashlib.sha256(arrays["header"].tobytes()).hexdigest()  # The header has each array's hash.


def _serialize_model(model: FittedModel) -> dict[str, np.ndarray]:
    config = model.config
    encoder = _Encoder(_get_allowed_classes(config.preset))
    header = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "preset": config.preset.model_dump(mode="json"),
        "seed": int(config.seed),
        "revisions": [[spec.name, spec.revision] for spec in get_extractor_specs(config.groups)],
        "tables": hash_tables(),
        "models": encoder.encode(
            [
                [group_model.index, group_model.metric, group_model.projection]
                for group_model in model.group_models
            ]
        ),
        "fusion": encoder.encode(model.fusion),
        "calibration": encoder.encode(model.calibration.default),
        "camera_free": encoder.encode(model.calibration.camera_free),
        "cameras": model.calibration.cameras,
        "camera_offset": [model.camera_offset.value, model.camera_offset.cameras],
        "training_digests": encoder.encode(model.training_digests),
    }
    if model.fingerprint is not None:  # A copy keeps it, although its format or a network's path may differ.
        header["fingerprint"] = model.fingerprint
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **encoder.arrays}


def read_model(
    path: PathLike, device: str = "auto", arrays: dict[str, np.ndarray] | None = None
) -> FittedModel:
    """Read and validate a model file, or its prefetched `arrays`. Raises `InputError` if it is invalid."""
    arrays = arrays or read_arrays(path, ERROR_HINT)
    try:
        header = json.loads(arrays["header"].tobytes())
        is_model, version = header["format"] == FORMAT_NAME, int(header["version"])
    except KeyError, TypeError, ValueError, OverflowError, RecursionError:
        is_model, version = False, 0
    if not is_model:
        raise InputError(f"{path} is not a reidfuse model. {ERROR_HINT}")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has the newer format {version}, and this reidfuse reads up to {FORMAT_VERSION}. "
            "Upgrade reidfuse."
        )
    preset = validate_preset(header.get("preset"), path)
    decode = _Decoder(_get_allowed_classes(preset), arrays).decode
    with _wrap_load_errors(path):
        seed, revisions = abs(int(header["seed"])), [revision for _, revision in header["revisions"]]
        group_models = tuple(
            GroupModel(int(index), *estimators) for index, *estimators in decode(header["models"])
        )
        fusion, default_calibration, camera_free_calibration = (
            decode(header[key]) for key in ("fusion", "calibration", "camera_free")
        )
        calibration = MatchCalibration(
            default_calibration, camera_free_calibration, tuple(map(str, header["cameras"]))
        )
        offset_value, offset_cameras = header["camera_offset"] if version > 1 else (0, [])
        offset = CameraOffset(float(offset_value), tuple(map(str, offset_cameras)))
        if (digests := decode(header.get("training_digests"))) is not None:
            digests = digests.astype(np.uint64, casting="equiv").ravel()
    locate_networks(preset, path, list(map(str, revisions)))
    config = ModelConfig.from_preset(preset, seed, device)
    fingerprint = str(header.get("fingerprint") or _hash_header(arrays))
    model = FittedModel(
        config, group_models, fusion, calibration, offset, fingerprint=fingerprint, training_digests=digests
    )
    _check_revisions(path, model, revisions)
    with _wrap_load_errors(path):
        _validate_fitted_state(model)
    _check_tables(path, model, header.get("tables", FORMAT_1_TABLES_HASH))
    return model


@contextmanager
def _wrap_load_errors(path: PathLike) -> Iterator[None]:
    """Re-raise any exception except MemoryError as an `InputError` that reports `path` as corrupt."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(f"{path} is corrupt ({error!r}). {ERROR_HINT}") from error


def _check_revisions(path: PathLike, model: FittedModel, revisions: list[str]) -> None:
    """Reject a model whose stored extractor `revisions` differ from those of the installed extractors."""
    specs = get_extractor_specs(model.config.groups)
    group_indices = {group_model.index for group_model in model.group_models}
    if len(specs) != len(revisions) or not group_indices <= set(range(len(model.config.groups))):
        raise InputError(f"{path} is corrupt: its groups do not match its preset. {ERROR_HINT}")
    for spec, revision in zip(specs, revisions, strict=True):
        if revision != spec.revision:
            raise InputError(
                f"{path} was fitted on revision {revision} of {spec.name}, and this is revision "
                f"{spec.revision}. Use the same weights, or fit the model again."
            )


def _check_tables(path: PathLike, model: FittedModel, tables_hash: object) -> None:
    """Reject a model with an extractor that uses the bundled tables, if their hash is not `tables_hash`."""
    if tables_hash != hash_tables() and (
        extractor_names := find_table_users(get_extractor_specs(model.config.groups))
    ):
        raise InputError(
            f"{path} was fitted with other bundled tables (extractors/tables.npz), which change the "
            f"descriptors of {', '.join(extractor_names)}. Restore those tables, or fit the model again."
        )


def _validate_fitted_state(model: FittedModel) -> None:
    """Call every fitted component once, so that a corrupt one fails at load time."""
    outputs = [distances := model.compute_distances(model.zero_encodings, model.zero_encodings)]
    if model.calibration.default is not None:
        outputs.append(model.calibration.default.probability(distances[0]).reshape(1))
        camera_options = product((True, False), (None, 5))
        outputs.append(
            np.array([model.calibration.compute_threshold(0.1, 10, *options) for options in camera_options])
        )
    if distances.shape != (1, 1) or not all(np.isfinite(output).all() for output in outputs):
        raise InputError("a distance, probability or threshold is not finite")


def _get_allowed_classes(preset: Preset) -> dict[str, Any]:
    """Return the only classes that a model file with this preset may refer to, by name."""
    methods = [("normalizer", preset.normalizer), ("weighting", preset.weighting)]
    methods += [("learner", group.learner) for group in preset.groups if group.learner != NO_LEARNER]
    return BUILT_IN_CLASSES | {
        f"{method_kind} {name}": get_class(method_kind, name) for method_kind, name in methods
    }


class _Encoder:
    """Converts fitted estimators to JSON values, and collects their arrays by content hash."""

    def __init__(self, classes: dict[str, Any]) -> None:
        self.names = {cls: name for name, cls in classes.items()}
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return self._encode_array(value)
        if isinstance(value, QuantizedMatrix):
            return {"array": self._add_array(value.values), "scales": self._add_array(value.scales)}
        if isinstance(value, Descriptors):
            return {"descriptors": self._encode_array(value.values), "cameras": self.encode(value.cameras)}
        if isinstance(value, BaseEstimator) and type(value) in self.names:
            state = {key: element for key, element in vars(value).items() if key.endswith("_")}
            parameters = self.encode(value.get_params(deep=False))
            return {"class": self.names[type(value)], "parameters": parameters, "state": self.encode(state)}
        if isinstance(value, list | tuple):
            return [self.encode(element) for element in value]
        if isinstance(value, dict):
            return {"items": [[self.encode(key), self.encode(element)] for key, element in value.items()]}
        if value is None or isinstance(value, bool | int | float | str | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        raise InputError(
            f"A model file cannot store a {type(value).__name__}. Fitted attributes must be numeric arrays, "
            "numbers or strings."
        )

    def _encode_array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype != np.float32 or array.ndim != 2 or array.size < MIN_SIZE_FOR_INT16:
            return {"array": self._add_array(array)}
        use_int8 = len(array) >= MIN_ROWS_FOR_INT8 and array.size >= MIN_SIZE_FOR_INT8
        dtype_info = np.iinfo(np.int8 if use_int8 else np.int16)
        scales = np.maximum(np.abs(array).max(axis=1, keepdims=True), 1e-30) / np.float32(dtype_info.max)
        quantized_array = np.rint(array / scales).astype(dtype_info.dtype)
        return {"array": self._add_array(quantized_array), "scales": self._add_array(scales)}

    def _add_array(self, array: np.ndarray) -> str:
        prefix = f"{array.dtype}{array.shape}{'F' if np.isfortran(array) else ''}"
        key = hashlib.sha256(prefix.encode() + array.tobytes("A")).hexdigest()[:16]
        self.arrays[key] = array
        return key


class _Decoder:
    """The inverse of `_Encoder`."""

    def __init__(self, classes: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        self.classes = classes
        self.arrays = arrays

    def decode(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.decode(element) for element in value]
        if not isinstance(value, dict):
            return value
        if "array" in value:
            array = self.arrays[value["array"]]
            return array * self.arrays[value["scales"]] if "scales" in value else array
        if "descriptors" in value:
            return Descriptors(self.decode(value["descriptors"]), self.decode(value["cameras"]))
        if "items" in value:
            return {self.decode(key): self.decode(element) for key, element in value["items"]}
        estimator = self.classes[value["class"]](**self.decode(value["parameters"]))
        state = {key: element for key, element in value["state"]["items"] if key[-1] == "_"}
        if isinstance(estimator, Span) and state["anchors_"] is None and "scales" in state["weights_"]:
            values, scales = (self.arrays[state["weights_"][key]] for key in ("array", "scales"))
            # Older files are row-major, and transposing them would take longer than dequantizing.
            if values.dtype in (np.int8, np.int16) and values.flags.f_contiguous:
                estimator.weights_ = QuantizedMatrix(values, scales)
                del state["weights_"]
        vars(estimator).update({key: self.decode(element) for key, element in state.items()})
        return estimator
