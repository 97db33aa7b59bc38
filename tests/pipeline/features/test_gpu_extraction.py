import os

import numpy as np

from reidfuse.extractors import Extractor
from reidfuse.pipeline import Workspace
from reidfuse.pipeline.features import extraction
from reidfuse.pipeline.features.groups import ExtractorSpec


def test_gpu_extractor_runs_only_in_main_process(monkeypatch):
    class ProcessIdExtractor(Extractor):
        def describe(self, crop):
            return np.array([os.getpid()])

    specs = [ExtractorSpec(key, ProcessIdExtractor(), key * 24, 1, "1", uses_gpu=key == "a") for key in "ab"]
    images = list(np.random.default_rng(0).integers(0, 256, (40, 16, 8, 3), np.uint8))
    monkeypatch.setattr(extraction, "MIN_PARALLEL_IMAGES", 1)

    with Workspace(jobs=2, cache=False) as workspace:
        reader = extraction.extract_to_cache(specs, images, workspace)
        gpu_process_ids, cpu_process_ids = (set(reader.read(spec, range(40)).ravel()) for spec in specs)

    assert gpu_process_ids == {os.getpid()}
    assert os.getpid() not in cpu_process_ids
