"""The deep extra, on DINOv2-small (downloaded once) and on tiny networks with random weights."""

import json
import pickle
import shutil
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import DINOv2, SigLIP2
from reidfuse.extractors.deep import _checkpoints
from reidfuse.extractors.deep._pooling import pool_stripes
from reidfuse.pipeline import Workspace

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SMALL_PARAMETERS = {"layers": [2, 4], "grids": [[8, 4]], "n_stripes": 4, "device": "cpu"}
TINY_CONFIG = {"hidden_size": 16, "num_hidden_layers": 5, "num_attention_heads": 2, "intermediate_size": 32}


def make_image(seed, height=128, width=48):
    blocks = np.random.default_rng(seed).integers(0, 256, (8, 4, 3), np.uint8)
    return cv2.resize(blocks, (width, height))


@pytest.fixture
def siglip_directory(tmp_path):
    """A checkpoint directory with the layout of SigLIP 2, including the text encoder."""
    torch.manual_seed(0)
    network = transformers.SiglipModel(
        transformers.SiglipConfig(text_config=TINY_CONFIG, vision_config=TINY_CONFIG)
    )
    for block in network.vision_model.encoder.layers:
        torch.nn.init.uniform_(block.layer_norm2.weight, 0.5, 2)
    network.save_pretrained(tmp_path / "siglip")
    return tmp_path / "siglip"


def compute_expected_descriptor(hidden_states, layer_norms):
    with torch.no_grad():
        tokens = [
            layer_norms[layer - 1](hidden_states[layer][0, -32:]) - layer_norms[layer - 1].bias
            for layer in (2, 4)
        ]
    return pool_stripes(torch.stack(tokens).numpy().reshape(2, 8, 4, -1), 4, True).ravel() / np.sqrt(8)


def test_dinov2_matches_transformers_hidden_states():
    extractor, image = DINOv2(**SMALL_PARAMETERS, precision="float32"), make_image(0, 8 * 14, 4 * 14)
    network = transformers.Dinov2Model.from_pretrained(_checkpoints.resolve_checkpoint(extractor.model))
    pixels = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    outputs = network(torch.tensor(pixels).float().permute(2, 0, 1)[None], output_hidden_states=True)

    expected = compute_expected_descriptor(
        outputs.hidden_states, [block.norm2 for block in network.encoder.layer]
    )
    np.testing.assert_allclose(extractor.transform([image])[0], expected, atol=1e-5)


def test_siglip2_matches_transformers_hidden_states(siglip_directory):
    extractor, image = (
        SigLIP2(model=str(siglip_directory), **SMALL_PARAMETERS, precision="float32"),
        make_image(0, 128, 64),
    )
    config = transformers.SiglipVisionConfig(**TINY_CONFIG)
    network = transformers.SiglipVisionModel.from_pretrained(siglip_directory, config=config)
    pixels = torch.tensor(image / 127.5 - 1).float().permute(2, 0, 1)[None]
    hidden_states = network(pixels, interpolate_pos_encoding=True, output_hidden_states=True).hidden_states

    layer_norms = [
        module for module_name, module in network.named_modules() if module_name.endswith("layer_norm2")
    ]
    np.testing.assert_allclose(
        extractor.transform([image])[0], compute_expected_descriptor(hidden_states, layer_norms), atol=1e-5
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_descriptor_is_batch_independent(precision):
    extractor = DINOv2(**SMALL_PARAMETERS, precision=precision)
    images = [make_image(seed, 30 + 70 * seed, 20 + 30 * seed) for seed in range(5)]

    unbatched_descriptors = np.concatenate([extractor.transform([image]) for image in images])
    np.testing.assert_array_equal(extractor.transform(images), unbatched_descriptors)


def test_bfloat16_is_close_to_float32_and_is_recorded():
    float32_extractor, bfloat16_extractor = (
        DINOv2(**SMALL_PARAMETERS, precision="float32"),
        DINOv2(**SMALL_PARAMETERS, precision="bfloat16"),
    )

    assert (
        float32_extractor.transform([make_image(1)])[0] @ bfloat16_extractor.transform([make_image(1)])[0]
        > 0.995
    )
    assert bfloat16_extractor.get_environment() == float32_extractor.get_environment() | {
        "precision": "bfloat16"
    }


def test_every_second_grid_is_mirrored():
    extractor, image = DINOv2(**SMALL_PARAMETERS | {"grids": [[8, 4]] * 2}), make_image(2, 8 * 14, 4 * 14)

    np.testing.assert_array_equal(*extractor.transform([image, image[:, ::-1]]))


def test_length_and_regions_do_not_load_network(monkeypatch):
    monkeypatch.delattr(_checkpoints, "load_network")
    extractor = DINOv2(**SMALL_PARAMETERS)

    assert extractor.get_descriptor_length() == 4 * 2 * 384
    np.testing.assert_array_equal(extractor.regions()["stripe2"], np.arange(768, 1536))


def test_pickled_extractor_excludes_weights():
    extractor = DINOv2(**SMALL_PARAMETERS)
    extractor.transform([make_image(3)])

    assert len(pickle.dumps(extractor)) < 1000


def test_directory_and_hub_id_give_equal_descriptors(tmp_path):
    hub_extractor = DINOv2(**SMALL_PARAMETERS)
    directory = shutil.copytree(_checkpoints.resolve_checkpoint(hub_extractor.model), tmp_path / "copy")
    directory_extractor = DINOv2(model=str(directory), **SMALL_PARAMETERS)

    assert directory_extractor.get_environment() == hub_extractor.get_environment()
    np.testing.assert_array_equal(
        directory_extractor.transform([make_image(4)]), hub_extractor.transform([make_image(4)])
    )


@pytest.mark.parametrize(
    ("extractor", "expected_message"),
    [
        (DINOv2(layers=[13]), r"`layers` must be in 1\.\.12"),
        (DINOv2(device="cuda:99"), "device.*auto"),
        (DINOv2(precision="int4"), "float32, bfloat16"),
        (SigLIP2(model="facebook/dinov2-small"), "is 'dinov2'"),
    ],
)
def test_get_environment_rejects_invalid_parameter(extractor, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        extractor.get_environment()


def test_workspace_limits_torch_to_one_thread_and_restores_it(monkeypatch):
    thread_counts, embed_patches = [], DINOv2._embed_patches

    def record_thread_count(*arguments):
        thread_counts.append(torch.get_num_threads())
        return embed_patches(*arguments)

    monkeypatch.setattr(DINOv2, "_embed_patches", record_thread_count)
    with Workspace(jobs=1):
        torch.set_num_threads(2)  # As after an import inside the workspace.
        DINOv2(**SMALL_PARAMETERS).transform([make_image(0)])
        assert (thread_counts, torch.get_num_threads()) == ([1], 2)


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(torch.OutOfMemoryError("CUDA out of memory."), InputError), (RuntimeError("a bug"), RuntimeError)],
)
def test_only_gpu_memory_error_is_input_error(monkeypatch, error, expected_type):
    monkeypatch.setattr(_checkpoints, "load_network", Mock(side_effect=error))

    with pytest.raises(expected_type):
        DINOv2(**SMALL_PARAMETERS).transform([make_image(0)])


def test_corrupt_weights_are_rejected(siglip_directory):
    weights_path = siglip_directory / "model.safetensors"
    weights_path.write_bytes(weights_path.read_bytes()[:1000])

    with pytest.raises(ValueError, match="is corrupt"):
        SigLIP2(model=str(siglip_directory), **SMALL_PARAMETERS).transform([make_image(5)])


def test_missing_weights_are_rejected(siglip_directory):
    config = json.loads((siglip_directory / "config.json").read_text())
    config["vision_config"]["num_hidden_layers"] = 12
    (siglip_directory / "config.json").write_text(json.dumps(config))

    with pytest.raises(ValueError, match="does not match"):
        SigLIP2(model=str(siglip_directory)).transform([make_image(5)])
