from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import Matcher
from reidfuse.pipeline.matching.cost_estimates import check_training_memory
from reidfuse.pipeline.matching.labels import TrainingLabels


def test_memory_estimate_scales_with_camera_count(monkeypatch):
    groups = Matcher("fast").groups[:1]
    map_bytes = 4 * groups[0].width * 256
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=17 * map_bytes))
    persons, image_indices = np.divmod(np.arange(1200), 20)

    def check_cameras(cameras):
        check_training_memory(groups, TrainingLabels.from_arrays(1200, persons, cameras))

    check_cameras(image_indices % 2)
    check_cameras(persons % 20)  # Cameras with no common person use one map.
    with pytest.raises(InputError, match="Matching 1,200 images needs about"):
        check_cameras(image_indices)
