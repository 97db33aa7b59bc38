import shutil

import numpy as np
import pytest

from reidfuse.data import draw_people
from reidfuse.extractors.deep import _checkpoints
from reidfuse.pipeline import Workspace
from reidfuse.pipeline.matching.matcher import Matcher
from reidfuse.pipeline.presets.loader import load_preset

pytest.importorskip("torch")
safetensors = pytest.importorskip("safetensors.numpy")


def test_saved_model_preserves_distances_and_rejects_other_weights(tmp_path):
    directory = shutil.copytree(
        _checkpoints.resolve_checkpoint("facebook/dinov2-small"), tmp_path / "weights"
    )
    preset = load_preset("deep")
    preset.features["dinov2"].parameters = {"model": str(directory), "layers": [1], "grids": [[8, 3]]}
    images, persons, cameras = draw_people(12)
    matcher = Matcher(preset, workspace=Workspace(jobs=1)).fit(images, persons, cameras)
    matcher.save(tmp_path / "model")

    distances = Matcher.load(tmp_path / "model").pairwise(images[:4], images)
    np.testing.assert_allclose(distances, matcher.pairwise(images[:4], images), rtol=1e-3, atol=1e-3)

    weights = safetensors.load_file(directory / "model.safetensors")
    weights["embeddings.cls_token"] = weights["embeddings.cls_token"] + 1
    safetensors.save_file(weights, directory / "model.safetensors")
    _checkpoints.hash_weights.cache_clear()  # As in a new process.
    with pytest.raises(ValueError, match="dinov2"):
        Matcher.load(tmp_path / "model").pairwise(images[:4], images)
