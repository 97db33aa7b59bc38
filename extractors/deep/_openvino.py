"""Inference with OpenVINO, which is imported on first use and without its telemetry."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError

DEFAULT_HEIGHT, DEFAULT_WIDTH = 256, 128
RELATIVE_TOLERANCE = 1e-4  # Relative to the norm of a descriptor.
TELEMETRY_MODULES = ("openvino.tools.ovc", "openvino_telemetry")
CPU_CONFIG = {
    "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 or float16 on CPUs that support them.
    "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    "INFERENCE_NUM_THREADS": 1,
    "ENABLE_CPU_PINNING": False,  # Worker processes would all be pinned to the same core.
}
_IMPORT_LOCK = Lock()


def import_openvino() -> Any:
    """Import OpenVINO's runtime without its model converter, which sends usage data when it is imported.

    ``openvino/__init__.py`` ignores an ImportError of the converter, and None in `sys.modules` raises one.
    """
    with _IMPORT_LOCK:
        blocked_modules = [module_name for module_name in TELEMETRY_MODULES if module_name not in sys.modules]
        sys.modules.update(dict.fromkeys(blocked_modules))  # type: ignore[arg-type]
        try:
            return import_module("openvino")
        finally:
            for module_name in blocked_modules:
                del sys.modules[module_name]


class CompiledNetwork:
    """A copy of an OpenVINO model, compiled for the CPU with the static `input_shape` (NCHW or NHWC)."""

    def __init__(self, core: Any, model: Any, input_shape: list[int]) -> None:
        model = model.clone()
        model.reshape(input_shape)
        self.input_shape = input_shape
        self.has_integer_input = model.input().element_type.is_integral()
        self._compiled_model = core.compile_model(model, "CPU", CPU_CONFIG)
        self.output_shape = self._compiled_model(np.zeros(input_shape, np.float32))[0].shape
        self.descriptor_length = int(np.prod(self.output_shape[1:]))

    def has_vector_output(self) -> bool:
        """Return whether the output is one vector for each image, ignoring axes of length 1."""
        shape = self.output_shape
        return shape[:1] == (self.input_shape[0],) and sum(length > 1 for length in shape[1:]) == 1

    def infer[Sample](
        self, samples: Sequence[Sample], write_input: Callable[[Sample, Any], None]
    ) -> NDArray[np.float32]:
        """Return a row for each sample. ``write_input(sample, planes)`` fills a (3, height, width) array."""
        request = self._compiled_model.create_infer_request()  # A request must not be shared between threads.
        inputs = np.zeros(self.input_shape, np.float32)
        batch_planes = inputs if self.input_shape[1] == 3 else inputs.transpose(0, 3, 1, 2)
        descriptors = np.empty((len(samples), self.descriptor_length), np.float32)
        for batch_start in range(0, len(samples), len(batch_planes)):
            batch = samples[batch_start : batch_start + len(batch_planes)]
            for sample, planes in zip(batch, batch_planes, strict=False):
                write_input(sample, planes)
            outputs = request.infer(inputs, share_inputs=True, share_outputs=True)[0]
            descriptors[batch_start : batch_start + len(batch)] = outputs.reshape(len(batch_planes), -1)[
                : len(batch)
            ]
        return descriptors


@lru_cache(maxsize=4)
def load_network(path: Path, revision: str) -> CompiledNetwork:
    """Read, validate and compile a network. `revision` is only part of the cache key."""
    core = import_openvino().Core()
    core.set_property({"ENABLE_MMAP": False})  # Overwriting a mapped file would crash the process.
    try:
        model = core.read_model(path)
        network = CompiledNetwork(core, model, _get_input_shape(model, path))
    except RuntimeError as error:
        cause = " ".join(line for line in str(error).splitlines() if line and " src/" not in line)
        raise InputError(f"OpenVINO cannot run {path} as a network: {cause[:400]}") from error
    if not network.has_vector_output():
        shape_description = f"maps the shape {tuple(network.input_shape)} to {network.output_shape}"
        raise InputError(
            f"{path} {shape_description}. A re-identification network returns one vector for each image."
        )
    return network if network.input_shape[0] == 1 else _reduce_batch_size(network, core, model, path)


def _get_input_shape(model: Any, path: Path) -> list[int]:
    """Return the model's input shape, with defaults for its dynamic dimensions."""
    if (len(model.inputs), len(model.outputs)) != (1, 1):
        port_description = f"{len(model.inputs)} inputs and {len(model.outputs)} outputs"
        raise InputError(
            f"{path} has {port_description}. Export it with only the image input and the feature output."
        )
    shape = model.input().partial_shape
    dimensions = (
        [dimension.get_length() if dimension.is_static else 0 for dimension in shape]
        if shape.rank.is_static
        else []
    )
    if len(dimensions) != 4 or 3 not in (dimensions[1], dimensions[3]):
        raise InputError(f"{path} has the input shape {shape}. Expected [N,3,H,W] or [N,H,W,3].")
    image_size = [DEFAULT_HEIGHT, DEFAULT_WIDTH]
    default_dimensions = [1, 3, *image_size] if dimensions[1] == 3 else [1, *image_size, 3]
    return [
        dimension or default_dimension
        for dimension, default_dimension in zip(dimensions, default_dimensions, strict=True)
    ]


def _reduce_batch_size(network: CompiledNetwork, core: Any, model: Any, path: Path) -> CompiledNetwork:
    """Return the network with batch size 1, so that no time is spent on padding, if that is equivalent.

    A graph may contain its fixed batch size as a constant. It then keeps that size, and batches are padded.
    """

    def write_noise(seed: int, planes: NDArray[np.float32]) -> None:
        planes[:] = np.random.default_rng(seed).integers(0, 4, planes.shape)  # Valid in every convention.

    def is_equivalent(candidate_network: CompiledNetwork) -> bool:
        error_norm = np.linalg.norm(candidate_network.infer([1], write_noise)[0] - expected_descriptor)
        return bool(error_norm <= RELATIVE_TOLERANCE * np.linalg.norm(expected_descriptor))

    expected_descriptor = network.infer([0, 1], write_noise)[1]
    with suppress(RuntimeError):
        unbatched_network = CompiledNetwork(core, model, [1, *network.input_shape[1:]])
        if unbatched_network.output_shape == (1, *network.output_shape[1:]) and is_equivalent(
            unbatched_network
        ):
            return unbatched_network
    if not is_equivalent(network):
        raise InputError(
            f"The output of {path} depends on the rest of the batch. Export it in evaluation mode."
        )
    return network
