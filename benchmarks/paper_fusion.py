"""Refit the fusion of the preset `paper` on the same group distances, for the table in docs/fusion-paper.md.

python benchmarks/paper_fusion.py DATA [--folds N] [--seed N]

The row "fitted on the test pairs" is a diagnostic, and no accuracy claim: it has no mismatch between the
scores that the fusion is fitted on and those that it ranks.
"""

import argparse
from pathlib import Path

import numpy as np

from reidfuse.fusion import ScoreFusion, Trial
from reidfuse.metrics import rank_matches
from reidfuse.pipeline import Workspace, load_preset
from reidfuse.pipeline.evaluation.experiment import Experiment
from reidfuse.pipeline.evaluation.fold import run_fold

NORMALIZERS = ("likelihood-ratio", "logistic", "zscore")


def rank_variants(task):
    """Return the ranking of each group and of each fusion on one fold."""
    model, matrices = run_fold(task, keep_model=True).model, []
    probes, gallery = (
        model.encode(task.select_descriptors(rows)) for rows in (task.fold.probes, task.fold.gallery)
    )
    model.compute_distances(probes, gallery, lambda _, distances: matrices.append(distances))
    test_trial = Trial(np.stack(matrices, dtype=np.float32), *task.compute_masks())
    fusions = {f"{name}+proper": ScoreFusion(name, "proper").fit_trials(model.trials) for name in NORMALIZERS}
    test_fusion = ScoreFusion(NORMALIZERS[0], "proper").fit_trials([test_trial])
    fusions[f"{NORMALIZERS[0]}+proper, fitted on the test pairs"] = test_fusion
    variants = {group.name: distances for group, distances in zip(model.groups, matrices, strict=True)}
    variants |= {name: fusion.transform(test_trial.distances) for name, fusion in fusions.items()}
    return {
        name: rank_matches(distances, test_trial.genuine, test_trial.impostor)
        for name, distances in variants.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    with Workspace(jobs=arguments.jobs) as workspace:
        experiment = Experiment(arguments.data, workspace, folds=arguments.folds, seed=arguments.seed)
        config = experiment.build_config(load_preset("paper"))
        folds = experiment.map_folds(rank_variants, config, experiment.prepare_descriptors(config))
    print("System | Rank 1 | nAUC")
    for name in folds[0]:
        rank1, nauc = np.mean([(fold[name].rank(1), fold[name].nauc) for fold in folds], axis=0)
        print(f"{name} | {100 * rank1:.1f} | {nauc:.4f}")


if __name__ == "__main__":
    main()
