"""Descriptors from a re-identification network in an ONNX or OpenVINO IR file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors.base import Extractor
from reidfuse.extractors.crop import Crop, resize_image
from reidfuse.extractors.deep import _network_files, _openvino
from reidfuse.extractors.deep._checkpoints import IMAGENET_MEAN, IMAGENET_STD

INPUT_CONVENTIONS = ("imagenet", "rgb255", "bgr255")
_MEAN, _STD = 255 * np.array([IMAGENET_MEAN, IMAGENET_STD], np.float32)[..., None, None]


class Network(Extractor):
    """The output of a re-identification network, which OpenVINO runs in float32 on one CPU thread.

    It needs the ``network`` extra. Each crop is resized to the input size in the file, or to 256 × 128 if
    that is dynamic. The output is not normalized.

    Parameters
    ----------
    model : path
        An ``.onnx`` file, or an OpenVINO IR ``.xml`` file with its ``.bin`` in the same directory. A relative
        path that does not exist is resolved under ``$REIDFUSE_WEIGHTS``. The network must have one input,
        a batch of three-channel images (NCHW or NHWC), and one output, a vector for each image.
    input : {"imagenet", "rgb255", "bgr255"}
        The network's input convention. "imagenet" is RGB in 0..1, standardized with ImageNet's mean and
        standard deviation; the other two are in 0..255. The file does not specify it, so it is required.
    """

    native_distance = "cosine"

    def __init__(self, model: str | PathLike[str] | None = None, input: str | None = None) -> None:
        self.model = model
        self.input = input

    def check_parameters(self) -> None:
        if not isinstance(self.model, str | PathLike):
            raise InputError(f"Set `model` to the path of an .onnx or .xml file, not {self.model!r}.")
        if self.input not in INPUT_CONVENTIONS:
            choices = ", ".join(INPUT_CONVENTIONS)
            raise InputError(f"Set `input` to the network's convention ({choices}), not {self.input!r}.")

    def resolve_path(self) -> Path:
        """Return the absolute path of the network file."""
        self.check_parameters()
        return _network_files.resolve_network_path(self.model or "")

    def get_environment(self) -> dict[str, str]:
        """Return the SHA-256 of the file and its weights files, as "revision".

        Callers store descriptors under it, so from this call on, the extractor rejects a modified file.
        """
        path = self.resolve_path()
        self._pinned_revisions = {path: _network_files.hash_network(path)}
        return {"revision": self._pinned_revisions[path]}

    def get_descriptor_length(self) -> int:
        return self._load_network().descriptor_length

    def describe_batch(self, crops: Sequence[Crop]) -> NDArray[np.float32]:
        descriptors = self._load_network().infer(crops, self._write_input)
        if not np.isfinite(descriptors).all():
            raise InputError(f"{self.model} returned NaN or infinity. Check that `input` is {self.input!r}.")
        return descriptors

    def _write_input(self, crop: Crop, planes: NDArray[np.float32]) -> None:
        """Write the network's input for `crop` to `planes`, of shape (3, height, width)."""
        channels = cv2.split(resize_image(crop.original, *planes.shape[1:]))
        np.stack(channels[::-1] if self.input == "bgr255" else channels, out=planes)
        if self.input == "imagenet":
            planes -= _MEAN
            planes *= 1 / _STD

    def _load_network(self) -> _openvino.CompiledNetwork:
        path = self.resolve_path()
        revision = _network_files.hash_network(path)
        if revision != getattr(self, "_pinned_revisions", {}).get(path, revision):
            raise InputError(f"{path} was modified while in use. Restore the file, or fit the model again.")
        network = _openvino.load_network(path, revision)
        if self.input == "imagenet" and network.has_integer_input:
            raise InputError(f"{path} has an integer input. Set `input` to rgb255 or bgr255, not imagenet.")
        return network
