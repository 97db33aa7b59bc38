"""Measure the transfer of models between datasets, and print it as a table.

python benchmarks/transfer.py DATA DATA [DATA ...] [--preset NAME] [--folds N] [--source NAME] [--target NAME]

A model is fitted on all of each dataset, or on its own training split, and scored on the others. The
sources "none" and "all" fit on the target's training set, without and with labels. Datasets without a
fixed split are tested single-shot. Each cell is rank-1 / mAP in percent.
"""

import argparse
from pathlib import Path

import numpy as np

from reidfuse.data import read_dataset, select_training_rows
from reidfuse.pipeline import Matcher, Workspace, evaluate

TARGET_LABEL_MODES = ("none", "all")


def fit_source_model(name, dataset, preset, workspace):
    """Fit with prefixed camera names, because VIPeR and CUHK01 both call their cameras cam_a and cam_b."""
    rows = select_training_rows(dataset)
    cameras = None if dataset.cameras is None else np.strings.add(f"{name}/", dataset.cameras[rows])
    images = [dataset.records[row] for row in rows]
    return Matcher(preset, workspace=workspace).fit(images, dataset.persons[rows], cameras)


def measure_cell(dataset, fold_count, workspace, **options):
    single_shot = not any(dataset.splits)
    evaluation = evaluate(dataset, folds=fold_count, single_shot=single_shot, workspace=workspace, **options)
    return f"{100 * evaluation.rank1:.1f} / {100 * evaluation.map:.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--preset", default="classic")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--source", action="append", help="only this row: a directory's name, none or all")
    parser.add_argument("--target", action="append", help="only this column: a directory's name")
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    workspace = Workspace(jobs=arguments.jobs)
    datasets = {path.name: read_dataset(path, n_jobs=arguments.jobs) for path in arguments.data}
    targets = arguments.target or list(datasets)

    print("Fitted on", *targets, sep=" | ")
    for source in arguments.source or [*datasets, *TARGET_LABEL_MODES]:
        if source in TARGET_LABEL_MODES:
            row_label, options = f"target, labels {source}", {"preset": arguments.preset, "labels": source}
        else:
            model = fit_source_model(source, datasets[source], arguments.preset, workspace)
            row_label, options = source, {"model": model}
        cells = [
            "" if target == source else measure_cell(datasets[target], arguments.folds, workspace, **options)
            for target in targets
        ]
        print(row_label, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
