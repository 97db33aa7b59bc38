"""Descriptors from the patch tokens of a frozen vision transformer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from threading import Lock
from typing import Any, ClassVar

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_boolean, check_choice
from reidfuse.extractors.base import Extractor, get_stripe_names, split_columns_evenly
from reidfuse.extractors.crop import Crop, resize_image
from reidfuse.extractors.deep import _checkpoints
from reidfuse.extractors.deep._pooling import normalize_vectors, pool_stripes

BATCH_SIZES = {"cpu": 4, "cuda": 16, "mps": 16}
_LOAD_LOCK = Lock()  # Concurrent cache misses would each load a copy of the network.


@dataclass(kw_only=True, eq=False, repr=False)
class Backbone(Extractor):
    """Patch tokens from several depths of a pretrained transformer, pooled by stripe over the person.

    A subclass names the architecture. It requires the ``deep`` extra, and imports torch lazily.

    Parameters
    ----------
    model : str
        A model id on the Hugging Face hub, or a directory with ``config.json`` and ``model.safetensors``.
    layers : sequence of int
        The blocks whose output is pooled, counted from 1. No later block is run.
    grids : sequence of (rows, columns)
        Input sizes, in patches. The crop is scaled to each, mirrored for every second one, and the
        descriptors are averaged.
    n_stripes : int
        The number of stripes. A descriptor is ordered by stripe, layer and channel, and has unit L2 norm.
    masked : bool
        Weight each patch by a foreground mask that is estimated from the tokens.
    device : str
        "cpu", "cuda", "cuda:1", "mps", or "auto" for a GPU if there is one.
    precision : {"auto", "float32", "bfloat16"}
        "auto" selects bfloat16 if the device has instructions for it.
    """

    native_distance = "cosine"

    architecture: ClassVar[str]
    """The name of the network's class in transformers."""
    pixel_mean: ClassVar[tuple[float, float, float]]
    pixel_std: ClassVar[tuple[float, float, float]]

    model: str
    layers: Sequence[int]
    grids: Sequence[Sequence[int]]
    n_stripes: int = 8
    masked: bool = True
    device: str = "auto"
    precision: str = "auto"

    def get_environment(self) -> dict[str, str]:
        """Return the device type, the precision and the SHA-256 of the weights."""
        self._read_config()
        device = _checkpoints.resolve_device(self.device)
        precision = _checkpoints.resolve_precision(self.precision, device)
        revision = _checkpoints.hash_weights(_checkpoints.resolve_checkpoint(self.model))
        return {"device": device.type, "precision": precision, "revision": revision}

    def get_descriptor_length(self) -> int:
        return int(self._read_config().hidden_size * self.n_stripes * len(self.layers))

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of each stripe, from top to bottom."""
        n_columns = self.get_descriptor_length()
        return split_columns_evenly(get_stripe_names(self.n_stripes), n_columns)

    def describe_batch(self, crops: Sequence[Crop]) -> NDArray[np.float32]:
        self._read_config()
        device = _checkpoints.resolve_device(self.device)
        precision = _checkpoints.resolve_precision(self.precision, device)
        directory = _checkpoints.resolve_checkpoint(self.model)
        batch_size = BATCH_SIZES[device.type]
        batches = [
            crops[batch_start : batch_start + batch_size] for batch_start in range(0, len(crops), batch_size)
        ]
        with _limit_torch_threads(), _wrap_memory_errors(device):
            with _LOAD_LOCK:
                network = _checkpoints.load_network(
                    self.architecture, directory, max(self.layers), device, precision
                )
            pooled_tokens = sum(
                np.concatenate([self._pool_batch(network, batch, grid_index) for batch in batches])
                for grid_index in range(len(self.grids))
            )
        # Normalize each crop separately, because NumPy's summation order may depend on the number of rows.
        stripes = np.reshape(pooled_tokens, (len(crops), self.n_stripes, -1))
        return np.stack([normalize_vectors(normalize_vectors(vectors).ravel()) for vectors in stripes])

    def _pool_batch(self, network: Any, crops: Sequence[Crop], grid_index: int) -> NDArray[np.float32]:
        """Return the pooled tokens for one grid, of shape (n_crops, n_stripes, n_layers, n_channels)."""
        n_rows, n_columns = self.grids[grid_index]
        height, width = n_rows * network.config.patch_size, n_columns * network.config.patch_size
        # Every forward pass has the same shape, so rounding cannot depend on the number of crops.
        pixels = np.zeros((BATCH_SIZES[network.device.type], height, width, 3), np.float32)
        for index, crop in enumerate(crops):
            pixels[index] = self._preprocess_crop(crop, height, width)[:, :: -1 if grid_index % 2 else 1]
        tokens = self._compute_tokens(network, pixels, n_rows * n_columns)[: len(crops)]
        token_grids = tokens.reshape(len(crops), len(self.layers), n_rows, n_columns, -1)
        return np.stack([pool_stripes(token_grid, self.n_stripes, self.masked) for token_grid in token_grids])

    def _embed_patches(self, network: Any, pixels: Any) -> Any:
        """Return the tokens for the first block, with the patch tokens last."""
        raise NotImplementedError

    def _get_blocks(self, network: Any) -> list[tuple[Any, Any]]:
        """Return each block, with the gains of its second layer norm."""
        raise NotImplementedError

    def _preprocess_crop(self, crop: Crop, height: int, width: int) -> NDArray[np.float32]:
        pixels = resize_image(crop.original, height, width, cv2.INTER_CUBIC) / np.float32(255)
        mean, std = np.array([self.pixel_mean, self.pixel_std], np.float32)
        return np.asarray((pixels - mean) / std)

    def _compute_tokens(self, network: Any, pixels: np.ndarray, n_patches: int) -> NDArray[np.float32]:
        """Return the patch tokens, of shape (n_crops, n_layers, n_patches, n_channels)."""
        import torch

        layer_tokens = []
        with torch.inference_mode():
            inputs = torch.from_numpy(pixels).permute(0, 3, 1, 2).to(network.device, network.dtype)
            hidden_states = self._embed_patches(network, inputs)
            for depth, (block, gains) in enumerate(self._get_blocks(network), start=1):
                hidden_states = block(hidden_states, None)
                if depth in self.layers:
                    # The layer norm gains attenuate the few outlier channels that would dominate the norm.
                    patches = hidden_states[:, -n_patches:].float()
                    layer_tokens.append((patches - patches.mean(dim=2, keepdim=True)) * gains)
            return np.asarray(torch.stack(layer_tokens, dim=1).cpu().numpy())

    def check_parameters(self) -> None:
        if not (_are_integers(self.layers) and list(self.layers) == sorted(set(self.layers))):
            raise InputError(f"`layers` must be a list of increasing positive integers, got {self.layers!r}.")
        grids = self.grids if isinstance(self.grids, list | tuple) else ()
        if not grids or not all(_are_integers(grid, minimum=2) and len(grid) == 2 for grid in grids):
            raise InputError(f"`grids` must list [rows, columns] pairs, each 2 or more, got {self.grids!r}.")
        max_stripe_count = min(n_rows for n_rows, _ in grids)
        if not (_are_integers([self.n_stripes]) and self.n_stripes <= max_stripe_count):
            raise InputError(
                f"`n_stripes` must be an integer in 1..{max_stripe_count}, got {self.n_stripes!r}."
            )
        check_boolean(masked=self.masked)
        check_choice(("auto", "float32", "bfloat16"), precision=self.precision)

    def _read_config(self) -> Any:
        """Validate the parameters and the installation, and return the network's configuration."""
        self.check_parameters()
        _checkpoints.check_dependencies("deep", "torch", "transformers")
        config = _checkpoints.read_config(self.architecture, _checkpoints.resolve_checkpoint(self.model))
        if max(self.layers) > (depth := config.num_hidden_layers):
            raise InputError(f"`layers` must be in 1..{depth} for {self.model}, got {self.layers}.")
        return config


@dataclass(kw_only=True, eq=False, repr=False)
class DINOv2(Backbone):
    """Stripes of the patch tokens of DINOv2 [1]_. `Backbone` describes the parameters.

    References
    ----------
    .. [1] M. Oquab et al., "DINOv2: Learning Robust Visual Features without Supervision", TMLR 2024.
    """

    architecture = "Dinov2Model"
    pixel_mean, pixel_std = _checkpoints.IMAGENET_MEAN, _checkpoints.IMAGENET_STD

    model: str = "facebook/dinov2-small"
    layers: Sequence[int] = (3, 6, 9, 11)
    grids: Sequence[Sequence[int]] = ((16, 7), (14, 10))

    def _embed_patches(self, network: Any, pixels: Any) -> Any:
        return network.embeddings(pixels)

    def _get_blocks(self, network: Any) -> list[tuple[Any, Any]]:
        return [(block, block.norm2.weight) for block in network.encoder.layer]


@dataclass(kw_only=True, eq=False, repr=False)
class SigLIP2(Backbone):
    """Stripes of the patch tokens of SigLIP 2's image encoder [1]_. `Backbone` describes the parameters.

    References
    ----------
    .. [1] M. Tschannen et al., "SigLIP 2: Multilingual Vision-Language Encoders with Improved Semantic
       Understanding, Localization, and Dense Features", arXiv:2502.14786, 2025.
    """

    architecture = "SiglipVisionModel"
    pixel_mean = pixel_std = (0.5, 0.5, 0.5)

    model: str = "google/siglip2-base-patch16-224"
    layers: Sequence[int] = (3, 5, 7, 9)
    grids: Sequence[Sequence[int]] = ((16, 7),)

    def _embed_patches(self, network: Any, pixels: Any) -> Any:
        return network.embeddings(pixels, interpolate_pos_encoding=True)

    def _get_blocks(self, network: Any) -> list[tuple[Any, Any]]:
        return [(block, block.layer_norm2.weight) for block in network.encoder.layers]


@contextmanager
def _limit_torch_threads() -> Iterator[None]:
    """Apply OpenCV's thread limit to torch, which may be imported after a caller has set its limits."""
    import torch

    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(1, min(thread_count, cv2.getNumThreads())))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


@contextmanager
def _wrap_memory_errors(device: Any) -> Iterator[None]:
    """Re-raise a GPU allocation failure as an `InputError`."""
    try:
        yield
    except RuntimeError as error:
        # Only CUDA's caching allocator raises torch.OutOfMemoryError; context creation and MPS do not.
        if "out of memory" not in str(error):
            raise
        raise InputError(
            f"The GPU {device} is out of memory. Free GPU memory, or set `device` to cpu."
        ) from error


def _are_integers(sequence: object, minimum: int = 1) -> bool:
    """Return whether `sequence` is a non-empty list or tuple of integers of at least `minimum`."""
    elements = sequence if isinstance(sequence, list | tuple) else ()
    return bool(elements) and all(
        isinstance(element, Integral) and int(element) >= minimum for element in elements
    )
