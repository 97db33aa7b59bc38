import numpy as np

from reidfuse.fusion import Trial
from reidfuse.pipeline.matching.camera_offset import CameraOffset
from reidfuse.pipeline.matching.validation import ValidationSplit


def test_fit_recovers_shift_of_same_camera_impostors():
    cameras, split = np.tile(["a", "b"], 300), ValidationSplit(np.arange(300), np.arange(300, 600))
    is_same_camera = cameras[:300, None] == cameras[300:]
    distances = np.random.default_rng(0).normal(size=(300, 300)) - 0.8 * is_same_camera
    trial = Trial(distances[None], np.zeros_like(is_same_camera), np.ones_like(is_same_camera))

    offset = CameraOffset.fit({split: trial}, cameras)

    assert abs(offset.value - 0.8) < 0.06
    assert offset.cameras == ("a", "b")


def test_offset_applies_only_within_a_training_camera():
    cameras = np.array(["a", "b", "", "new"])

    distances = CameraOffset(0.5, ("a", "b")).apply(np.zeros((4, 4)), cameras, cameras)

    assert distances.tolist() == np.diag([0.5, 0.5, 0, 0]).tolist()
