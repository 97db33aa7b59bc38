"""Backbone parameters and checkpoint lookup, which do not need torch."""

import hashlib
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from reidfuse.extractors import DINOv2, SigLIP2
from reidfuse.extractors.deep import _checkpoints


def write_fake_checkpoint(directory):
    directory.mkdir(parents=True)
    (directory / "config.json").write_text("{}")
    (directory / "model.safetensors").write_bytes(b"weights")
    return directory


def test_constructor_does_not_import_torch():
    child_script = (
        "import sys; from reidfuse.extractors import DINOv2; DINOv2().get_params();"
        "sys.exit(bool({'torch', 'transformers', 'huggingface_hub'} & sys.modules.keys()))"
    )
    assert subprocess.run([sys.executable, "-c", child_script], check=False).returncode == 0


@pytest.mark.parametrize("extractor_class", [DINOv2, SigLIP2])
def test_missing_extra_error_has_install_command(extractor_class, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)

    for method in (
        extractor_class().get_environment,
        extractor_class().regions,
        lambda: extractor_class().transform([np.zeros((16, 8, 3), np.uint8)]),
    ):
        with pytest.raises(ValueError, match=r'pip install "\.\[deep\]" in a clone'):
            method()


def test_download_error_names_weights_variable(monkeypatch, tmp_path):
    def raise_connection_error(*arguments, **options):
        raise ConnectionError

    monkeypatch.setitem(
        sys.modules, "huggingface_hub", SimpleNamespace(snapshot_download=raise_connection_error)
    )
    monkeypatch.setenv("REIDFUSE_WEIGHTS", str(tmp_path))
    with pytest.raises(ValueError, match=r"model\.safetensors .* DIR/owner/net, .* REIDFUSE_WEIGHTS"):
        _checkpoints.resolve_checkpoint("owner/net")

    directory = write_fake_checkpoint(tmp_path / "owner" / "net")
    assert _checkpoints.resolve_checkpoint("owner/net") == directory.resolve()


def test_checkpoint_directory_requires_safetensors(tmp_path):
    directory = write_fake_checkpoint(tmp_path / "net")
    (directory / "model.safetensors").rename(directory / "pytorch_model.bin")

    with pytest.raises(ValueError, match=r"does not contain model\.safetensors"):
        _checkpoints.resolve_checkpoint(str(directory))
    with pytest.raises(ValueError, match="must be a directory or a hub id"):
        _checkpoints.resolve_checkpoint(str(tmp_path / "missing"))


def test_unusable_gpu_is_not_selected(monkeypatch):
    cuda = SimpleNamespace(device_count=lambda: 1, is_available=lambda: False)
    backends = SimpleNamespace(mps=SimpleNamespace(is_available=lambda: False))
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, backends=backends, device=str))

    assert _checkpoints.resolve_device("auto") == "cpu"
    with pytest.raises(ValueError, match="auto, cpu"):
        _checkpoints.resolve_device("cuda")
    cuda.is_available = lambda: True
    assert _checkpoints.resolve_device("auto") == "cuda"


def test_revision_is_sha256_of_weights(tmp_path):
    assert (
        _checkpoints.hash_weights(write_fake_checkpoint(tmp_path / "net"))
        == hashlib.sha256(b"weights").hexdigest()
    )


@pytest.mark.parametrize(
    ("parameter_name", "value"),
    [
        *[("layers", value) for value in ([], [0], [6, 3], [3, 3], 3, [1.5])],
        *[("grids", value) for value in ([], [16, 7], [[16]], [[16, 1]], "16x7")],
        *[("n_stripes", value) for value in (0, 15, 2.5)],
        ("masked", "yes"),
        ("precision", "int4"),
    ],
)
def test_fit_rejects_invalid_parameter(parameter_name, value):
    with pytest.raises(ValueError, match=parameter_name):
        DINOv2(**{parameter_name: value}).fit()
