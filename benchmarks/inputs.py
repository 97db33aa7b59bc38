"""The input data that the benchmark sections share."""

import json
from functools import cached_property

import numpy as np
from measure import run_cli

from reidfuse.data import make_folds, read_dataset, read_image, write_demo


class Inputs:
    """The command-line options, a temporary directory, and the lazily read or generated dataset."""

    def __init__(self, options, temp_directory):
        self.options, self.temp_directory = options, temp_directory

    @cached_property
    def data_directory(self):
        return self.options.data or write_demo(
            self.temp_directory / "synthetic", n_people=self.options.people
        )

    @cached_property
    def dataset(self):
        return read_dataset(self.data_directory, n_jobs=1)

    @cached_property
    def pairs(self):
        """The row indices of each person's first and last image, of shape (n_people, 2)."""
        persons = self.dataset.find_matchable_persons()[: self.options.people]
        return np.array([np.flatnonzero(self.dataset.persons == person)[[0, -1]] for person in persons])

    def read_images(self, count=None):
        """Return the RGB arrays of the first `count` images in `pairs`, ordered by person."""
        return [read_image(self.dataset.records[row]) for row in self.pairs.ravel()[:count]]

    def fit_model(self, preset):
        """Return the path of a model of the whole dataset, which the first call fits."""
        path = self.temp_directory / f"{preset}.model"
        if not path.exists():
            run_cli("fit", self.data_directory, "--preset", preset, "--out", path)
        return path

    def write_job(self, image_count=None):
        """Write the input of `plain_run.py` and `osnet.py`, and return its path."""
        job = {
            "paths": [str(record.path) for record in self.dataset.records[:image_count]],
            "pairs": self.pairs.tolist(),
            "folds": len(make_folds(self.dataset, splits=self.options.splits)[0]),
        }
        path = self.temp_directory / f"job-{image_count}.json"
        path.write_text(json.dumps(job))
        return path
