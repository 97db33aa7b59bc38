"""A dataset with its folds, on which any model configuration can be evaluated."""

import operator
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from reidfuse.data import Dataset, make_folds, read_dataset
from reidfuse.data.utils.validation import check_integer
from reidfuse.metrics import Descriptors
from reidfuse.metrics.subspace.span import MAX_ANCHORS
from reidfuse.pipeline.evaluation.fold import FoldTask
from reidfuse.pipeline.evaluation.label_hiding import build_training_set, parse_label_mode
from reidfuse.pipeline.evaluation.scoring import ScoringSet
from reidfuse.pipeline.evaluation.units import assign_unit_ids, check_pool_mode
from reidfuse.pipeline.features.extraction import extract_group_descriptors
from reidfuse.pipeline.features.groups import ExtractorSpec, get_extractor_specs
from reidfuse.pipeline.matching.cost_estimates import check_matching_time, check_training_memory
from reidfuse.pipeline.matching.model import ModelConfig
from reidfuse.pipeline.matching.pair_tables import build_pair_tables
from reidfuse.pipeline.matching.prior import adapt_preset
from reidfuse.pipeline.presets.schema import Preset
from reidfuse.pipeline.report.paths import remove_parent_directories
from reidfuse.pipeline.runtime.io import PathLike
from reidfuse.pipeline.runtime.versions import get_versions
from reidfuse.pipeline.runtime.workspace import Workspace


class Experiment:
    """A dataset divided into folds. Use it while its workspace is open.

    The parameters are those of `evaluate`, and `needs_training` is that of `make_folds`.

    Attributes
    ----------
    dataset : Dataset
    folds : list of Fold
    training_sets : list of TrainingSet
        One for each fold, or empty without `needs_training`.
    scoring_sets : list of ScoringSet
        One for each fold.
    notes : list of str
        The detected layout, the protocol and the image counts.
    configuration : dict
        The parameters, for ``results.json``.
    """

    def __init__(
        self,
        data: PathLike | Dataset,
        workspace: Workspace,
        *,
        splits: PathLike | None = None,
        folds: int | None = None,
        seed: int = 0,
        probe_camera: str | None = None,
        layout: str | None = None,
        skip_unreadable: bool = False,
        labels: str | int = "all",
        pool: str = "images",
        single_shot: bool = False,
        needs_training: bool = True,
    ) -> None:
        labels = parse_label_mode(labels)
        check_pool_mode(pool)
        check_integer(0, seed=seed)
        self.workspace, self.seed, self._start_time = workspace, seed, time.perf_counter()
        data_path = None if isinstance(data, Dataset) else str(data)
        with workspace.time_stage("read"):
            if not isinstance(data, Dataset):
                data = read_dataset(
                    data, layout=layout, skip_unreadable=skip_unreadable, n_jobs=workspace.jobs
                )
            self.dataset = data
            self.folds, protocol_notes = make_folds(
                data,
                splits=splits,
                n_folds=folds,
                seed=seed,
                probe_camera=probe_camera,
                single_shot=single_shot,
                needs_training=needs_training,
            )
            self.training_sets = [
                build_training_set(data, fold, labels, seed) for fold in self.folds if needs_training
            ]
            self._unit_ids = assign_unit_ids(data) if pool == "tracks" else None
            self.scoring_sets = [
                ScoringSet.from_fold(fold, data.persons, data.cameras, self._unit_ids) for fold in self.folds
            ]
        self.notes: list[str] = []
        self.add_notes(*data.notes, *protocol_notes)
        if pool == "tracks":
            self.add_notes(_format_pooling_note(self.scoring_sets[0]))
        self.configuration: dict[str, Any] = {
            "data": data_path,
            "layout": self.dataset.layout,
            "splits": None if splits is None else str(splits),
            "folds": len(self.folds),
            "seed": seed,
            "probe_camera": probe_camera,
            "labels": labels,
            "pool": pool,
            "single_shot": single_shot,
            "jobs": workspace.jobs,
        }

    def add_notes(self, *notes: str) -> None:
        """Log `notes`, and keep them for the results."""
        self.notes += notes
        self.workspace.log_info(*notes)

    def get_shareable_notes(self) -> list[str]:
        """Return `notes` without the absolute paths of the inputs, for a report."""
        records = self.dataset.records
        image_paths = {record.path.parent: record.path for record in records}.values()  # One per directory.
        return remove_parent_directories(
            self.notes, [self.configuration["data"], self.configuration["splits"], *image_paths]
        )

    def build_config(self, preset: Preset) -> ModelConfig:
        """Return the configuration of `preset` with this experiment's seed and device."""
        preset = adapt_preset(preset, [training_set.labels for training_set in self.training_sets])
        return ModelConfig.from_preset(preset, self.seed, self.workspace.device)

    def prepare_descriptors(self, config: ModelConfig) -> list[Descriptors]:
        """Return each group's descriptors of the whole dataset, with pair tables that all folds share."""
        fold, cameras = self.folds[0], self.dataset.cameras
        groups, probe_count, gallery_size = config.groups, len(fold.probes), len(fold.gallery)
        check_matching_time(groups, probe_count * gallery_size)
        check_training_memory(groups, self.training_sets[0].labels, probe_count + gallery_size)
        self.workspace.warm_up_workers(_load_kernels, get_extractor_specs(groups))
        descriptors = extract_group_descriptors(groups, self.dataset.records, cameras, self.workspace)
        inputs = {index: (groups[index].metric, X) for index, X in enumerate(descriptors)}
        with self.workspace.time_stage("compare"):
            return list(build_pair_tables(inputs, self.workspace).values())

    def map_folds[Result](
        self, function: Callable[[FoldTask], Result], config: ModelConfig, descriptors: Sequence[Descriptors]
    ) -> list[Result]:
        """Return the result of `function` for the `FoldTask` of each fold.

        Small folds run in parallel, one per worker. Large ones run sequentially, to bound the memory.
        """
        persons = self.dataset.persons
        tasks = [
            FoldTask(config, descriptors, persons, fold, training_set, self.workspace, self._unit_ids)
            for fold, training_set in zip(self.folds, self.training_sets, strict=True)
        ]
        with self.workspace.time_stage("folds"):
            if len(self.folds) == 1 or len(self.folds[0].train) > MAX_ANCHORS:
                return list(map(function, tasks))
            arguments = [
                (function, replace(task, workspace=Workspace(jobs=1, cache=False))) for task in tasks
            ]
            return list(self.workspace.map(operator.call, arguments, "Running folds"))

    def get_metadata(self, **configuration: Any) -> dict[str, Any]:
        """Return the keys that every ``results.json`` has, with `configuration` added to the parameters."""
        return {
            "seconds": {**self.workspace.seconds, "total": time.perf_counter() - self._start_time},
            "notes": self.notes,
            "configuration": self.configuration | configuration,
            "versions": get_versions(),
        }


def _format_pooling_note(scoring_set: ScoringSet) -> str:
    probe_count, gallery_size = len(scoring_set.probes), len(scoring_set.gallery)
    return (
        "The unit of matching is a track, or else a person in a camera, by the mean distance of its images. "
        f"In the first fold: {probe_count:,} probe units, {gallery_size:,} gallery units."
    )


def _load_kernels(specs: Sequence[ExtractorSpec]) -> None:
    """Import the package in a worker, and load the extractors' compiled kernels."""
    for spec in specs:
        spec.extractor.get_descriptor_length()
