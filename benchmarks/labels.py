"""Measure accuracy against the amount of labels, and print the tables of docs/unlabelled.md.

python benchmarks/labels.py DATA [DATA ...] --table hidden|few|cameras|tracks [--preset NAME] [--folds N]
    [--network FILE CONVENTION]... [--labels MODE ...] [--single-shot]

hidden:  the figures of `reidfuse evaluate --labels N`, with descriptors shared between the runs.
few:     training on only N labelled persons, and `query none`, with one image per person and camera.
cameras: cameras with no common person, unnamed cameras, and distractors from the probe's own camera.
tracks:  for one fixed split, corrupted tracks, and cameras with no common person.

Each network is measured alone and added to each preset. On a fixed split, all runs share one PCA projection.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from reidfuse.data import Dataset, read_dataset
from reidfuse.pipeline import Matcher, Workspace, load_preset
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.fold import FoldTask, run_fold
from reidfuse.pipeline.evaluation.label_hiding import build_training_set
from reidfuse.pipeline.matching.training import prepare_group_inputs
from reidfuse.pipeline.matching.validation import group_rows

LABEL_MODES = ("none", 6, 12, 25, 50, 100, "all")
PERSON_COUNTS = (6, 12, 25, 50, 100)
DISTRACTOR_COUNT = 150


class Benchmark:
    """One dataset's folds and descriptors, on which several training sets are fitted.

    `descriptors_by_group` caches the descriptors by group name, for presets that extend the same one.
    """

    def __init__(self, dataset, preset, workspace, fold_count, descriptors_by_group=None):
        self.dataset, self.workspace = dataset, workspace
        label_mode = "none" if preset.inner_folds else "all"  # "none" keeps the prior groups.
        experiment = Experiment(dataset, workspace, folds=fold_count, labels=label_mode)
        self.folds, self.config = experiment.folds, experiment.build_config(preset)
        descriptors, training_rows = (
            experiment.prepare_descriptors(self.config),
            experiment.training_sets[0].rows,
        )
        self.descriptors_by_group = dict(descriptors_by_group or {})
        for group, X in zip(self.config.groups, descriptors, strict=True):
            if group.name not in self.descriptors_by_group:
                ((projection, _),) = prepare_group_inputs([group], [X[training_rows]], workspace)
                # A sketch uses no data, so all folds can share it. Only one fold's runs can share a PCA.
                is_shared = projection and (group.prior_weight or len(self.folds) == 1)
                self.descriptors_by_group[group.name] = (
                    projection.transform(X, workspace.jobs) if is_shared else X
                )
        self.descriptors = [self.descriptors_by_group[group.name] for group in self.config.groups]

    def measure_accuracy(
        self, label_mode="all", transform_fold=None, transform_labels=None, use_cameras=True, prior_only=False
    ):
        """Return the mean rank-1 / mAP in percent, as text, after applying the transforms to each fold."""
        config, descriptors, rankings = self.config, self.descriptors, []
        if prior_only:
            prior_inputs = [
                (group, X) for group, X in zip(config.groups, descriptors, strict=True) if group.prior_weight
            ]
            config, descriptors = (
                replace(config, groups=tuple(group for group, _ in prior_inputs)),
                [X for _, X in prior_inputs],
            )
        if not use_cameras:
            descriptors = [X.with_cameras(None) for X in descriptors]
            transform_labels = partial(replace, cameras=None)
        for fold in map(transform_fold, self.folds) if transform_fold else self.folds:
            training_set = build_training_set(self.dataset, fold, label_mode)
            if transform_labels:
                training_set = replace(training_set, labels=transform_labels(training_set.labels))
            task = FoldTask(config, descriptors, self.dataset.persons, fold, training_set, self.workspace)
            rankings.append(run_fold(task).scores.fused)
        rank1, mean_ap = 100 * np.mean([(ranking.rank(1), ranking.map) for ranking in rankings], axis=0)
        return f"{rank1:.1f} / {mean_ap:.1f}"

    def make_person_sampler(self, person_count):
        """Return a function that limits a fold's training set to `person_count` random persons."""

        def transform_fold(fold):
            persons = self.dataset.persons[fold.train]
            selected_persons = np.random.default_rng(fold.train).permutation(np.unique(persons))[
                :person_count
            ]
            return replace(fold, train=fold.train[np.isin(persons, selected_persons)])

        return transform_fold

    def separate_cameras(self, fold):
        """Keep each training person in one camera only."""
        person_ids, camera_ids = (
            np.unique(labels[fold.train], return_inverse=True)[1]
            for labels in (self.dataset.persons, self.dataset.cameras)
        )
        return replace(fold, train=fold.train[person_ids % (camera_ids.max() + 1) == camera_ids])

    def add_distractors(self, fold):
        """Move the last probes into the gallery, in place of their true matches."""
        probes, distractors = np.split(fold.probes, [-DISTRACTOR_COUNT])
        match_rows = fold.gallery[np.isin(self.dataset.persons[fold.gallery], self.dataset.persons[probes])]
        return replace(fold, probes=probes, gallery=np.union1d(match_rows, distractors))


def corrupt_tracks(labels):
    """Split each track in two, and merge fragments of different tracks until 5 % of them are mixed."""
    rng, track_ids = np.random.default_rng(0), 2 * labels.tracks
    for track_rows in group_rows(labels.tracks):
        track_ids[track_rows[len(track_rows) // 2 :]] += 1
    for camera in np.unique(labels.cameras):
        fragment_ids = rng.permutation(np.unique(track_ids[labels.cameras == camera]))
        for target_id, source_id in fragment_ids[: len(fragment_ids) // 21 * 2].reshape(-1, 2):
            track_ids[track_ids == source_id] = target_id
    return replace(labels, tracks=track_ids)


def select_single_shot(dataset, person_count):
    """Return the first image in each camera of the first `person_count` persons."""
    rows = np.unique([dataset.persons, dataset.cameras], axis=1, return_index=True)[1]
    rows = rows[np.isin(dataset.persons[rows], np.unique(dataset.persons)[:person_count])]
    return Dataset([dataset.records[row] for row in rows], dataset.layout, dataset.cameras[rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--table", choices=["hidden", "few", "cameras", "tracks"], default="hidden")
    parser.add_argument("--preset", action="append", help="may be repeated; classic by default")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--people", type=int, default=632, help="the persons to use, for few and cameras")
    parser.add_argument("--single-shot", action="store_true", help="use --people for hidden too")
    parser.add_argument("--labels", nargs="+", default=LABEL_MODES, help="the columns of hidden")
    parser.add_argument("--network", nargs=2, action="append", default=[], metavar=("FILE", "CONVENTION"))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    options_by_network = {
        Path(network_path).stem: {"network": network_path, "network_input": convention}
        for network_path, convention in arguments.network
    }
    label_modes = [int(mode) if str(mode).isdigit() else mode for mode in arguments.labels]

    for data_path in arguments.data:
        dataset = read_dataset(data_path)
        if arguments.single_shot or arguments.table in ("few", "cameras"):
            dataset = select_single_shot(dataset, arguments.people)
        with Workspace(jobs=arguments.jobs) as workspace:
            if arguments.table == "few":
                untrained_benchmark = Benchmark(
                    dataset, Matcher.untrained().preset, workspace, arguments.folds
                )
                print(
                    data_path.name,
                    "query none",
                    untrained_benchmark.measure_accuracy(),
                    sep=" | ",
                    flush=True,
                )
            for network_name, network_options in options_by_network.items():
                preset = load_preset("classic", features="network", learner="none", **network_options)
                preset = preset.model_copy(update={"inner_folds": 0})
                accuracy = Benchmark(dataset, preset, workspace, arguments.folds).measure_accuracy()
                print(data_path.name, f"{network_name} alone", accuracy, sep=" | ", flush=True)
            for preset_name in arguments.preset or ["classic"]:
                baseline = Benchmark(dataset, load_preset(preset_name), workspace, arguments.folds)
                benchmarks = {preset_name: baseline}
                for network_name, network_options in options_by_network.items():
                    preset = load_preset(preset_name, **network_options)
                    benchmarks[f"{preset_name} with {network_name}"] = Benchmark(
                        dataset, preset, workspace, arguments.folds, baseline.descriptors_by_group
                    )
                for system_name, benchmark in benchmarks.items():
                    for cell_label, accuracy in measure_table(benchmark, arguments.table, label_modes):
                        print(data_path.name, system_name, cell_label, accuracy, sep=" | ", flush=True)


def measure_table(benchmark, table_name, label_modes):
    """Yield the label and the accuracy of each cell of `table_name`."""
    measure_accuracy = benchmark.measure_accuracy
    if table_name == "hidden":
        yield from ((f"labels {label_mode}", measure_accuracy(label_mode)) for label_mode in label_modes)
    elif table_name == "few":
        yield "all images, no labels", measure_accuracy("none")
        for person_count in PERSON_COUNTS:
            yield (
                f"{person_count} persons",
                measure_accuracy("all", benchmark.make_person_sampler(person_count)),
            )
        yield (
            "6 persons, no cameras",
            measure_accuracy("all", benchmark.make_person_sampler(6), use_cameras=False),
        )
    elif table_name == "tracks":
        yield "tracks", measure_accuracy("tracks")
        yield "corrupted tracks", measure_accuracy("tracks", transform_labels=corrupt_tracks)
        yield "nobody shared", measure_accuracy("tracks", benchmark.separate_cameras)
        yield (
            "nobody shared, prior alone",
            measure_accuracy("tracks", benchmark.separate_cameras, prior_only=True),
        )
    else:
        yield "nobody shared", measure_accuracy("none", benchmark.separate_cameras)
        yield (
            "nobody shared, prior alone",
            measure_accuracy("none", benchmark.separate_cameras, prior_only=True),
        )
        yield "no cameras", measure_accuracy("none", use_cameras=False)
        yield "no cameras, prior alone", measure_accuracy("none", use_cameras=False, prior_only=True)
        yield "distractors, cameras named", measure_accuracy("all", benchmark.add_distractors)
        yield (
            "distractors, cameras not named",
            measure_accuracy("all", benchmark.add_distractors, use_cameras=False),
        )


if __name__ == "__main__":
    main()
