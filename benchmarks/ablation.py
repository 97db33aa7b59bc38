"""Change one component of a preset at a time, and print its accuracy as a Markdown table.

python benchmarks/ablation.py path/to/VIPeR path/to/Market-1501 [--deep] [--folds N] [--seed N]

From Market-1501 it reads only the training persons: one image each from cameras 1 and 3.
"""

import argparse
from pathlib import Path

import numpy as np

from reidfuse.data import Dataset, Record
from reidfuse.extractors import Crop, SoftColors
from reidfuse.pipeline import Group, Preset, Workspace, evaluate, load_preset, register


class CornerColors(SoftColors):
    """The colors of the two upper corners, which contain background and rarely the person."""

    def describe(self, crop):
        return super().describe(Crop(np.hstack([crop.rgb[:16, :8], crop.rgb[:16, -8:]])))


def build_market_subset(directory, seed):
    """Return a two-camera dataset of about VIPeR's size."""
    paths_by_person = {}
    for path in sorted((directory / "bounding_box_train").glob("*.jpg")):
        paths_by_person.setdefault(path.name[:4], {}).setdefault(path.name[5:7], []).append(path)
    rng = np.random.default_rng(seed)
    records = []
    for person, paths_by_camera in paths_by_person.items():
        if {"c1", "c3"} <= paths_by_camera.keys():
            for camera in "c1", "c3":
                path = paths_by_camera[camera][rng.integers(len(paths_by_camera[camera]))]
                records.append(Record(path, path.name, person, camera))
    return Dataset(records, "manifest", np.array([record.camera for record in records]))


def build_classic_variants():
    """Return the preset of each table row, keyed by the row label."""
    classic_preset = load_preset("classic")
    whole_group, local_group, *_ = classic_preset.groups

    def replace_groups(*groups):
        return classic_preset.model_copy(update={"groups": list(groups)})

    def replace_learner(learner, **parameters):
        groups = [group.model_copy(deep=True) for group in (whole_group, local_group)]
        for group in groups:
            base_parameters = group.learner_parameters if learner == group.learner else {}
            group.learner, group.learner_parameters = learner, base_parameters | parameters
        return replace_groups(*groups)

    def remove_feature(feature_name):
        return replace_groups(
            *(
                group.model_copy(
                    update={"feature": [feature for feature in group.feature if feature != feature_name]}
                )
                for group in (whole_group, local_group)
            )
        )

    return {
        "`classic`": classic_preset,
        "one map for both cameras": replace_learner("camera-lda", specificity=0),
        "no hubness penalty": replace_learner("camera-lda", hubness=0),
        "`xqda` with a cosine as the learner": replace_learner("xqda", sphere=True, cosine=True),
        "no `local` groups": replace_groups(whole_group),
        "no `whole` group": replace_groups(local_group),
        "equal weights": load_preset(classic_preset, weighting="equal"),
        **{f"no `{name}`": remove_feature(name) for name in whole_group.feature},
        "`fast`": load_preset("fast"),
        "published `gog` + `xqda`": load_preset(classic_preset, features="gog"),
        "the crop's upper corners alone": Preset(groups=[Group(feature="corners", learner="camera-lda")]),
    }


def build_deep_variants():
    """Return the preset of each table row, keyed by the row label."""
    deep_preset = load_preset("deep")
    fast_group, joint_group, whole_group, local_group = (
        group for group in deep_preset.groups if not group.prior_weight
    )

    def replace_groups(*groups):
        return deep_preset.model_copy(update={"groups": list(groups)})

    def replace_backbone_parameters(**parameters):
        preset = deep_preset.model_copy(deep=True)
        preset.features["dinov2"].parameters |= parameters
        return preset

    def build_backbone_groups(feature="dinov2", **parameters):
        return [
            group.model_copy(update={"feature": feature, "parameters": parameters})
            for group in (whole_group, local_group)
        ]

    return {
        "`deep`": deep_preset,
        "no mask": replace_backbone_parameters(masked=False),
        "a second, mirrored grid": replace_backbone_parameters(grids=[[16, 7], [14, 10]]),
        "no `joint` group": replace_groups(fast_group, whole_group, local_group),
        "no metric for each stripe": replace_groups(fast_group, joint_group, whole_group),
        "no hand-crafted features": replace_groups(whole_group, local_group),
        "DINOv2-base added": replace_groups(
            *deep_preset.groups, *build_backbone_groups(model="facebook/dinov2-base")
        ),
        "SigLIP 2 added": replace_groups(*deep_preset.groups, *build_backbone_groups("siglip2")),
        "no backbone: `fast`": load_preset("fast"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("viper", type=Path)
    parser.add_argument("market", type=Path)
    parser.add_argument("--deep", action="store_true", help="ablate the deep preset instead of classic")
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--seed", type=int, default=200)
    arguments = parser.parse_args()
    register("feature", "corners", CornerColors)
    datasets = arguments.viper, build_market_subset(arguments.market, arguments.seed)

    print("| Variant | VIPeR rank-1 | Change | nAUC | Market cut rank-1 | Change | nAUC |")
    print("| --- |" + " ---: |" * 6)
    baselines = {}
    with Workspace() as workspace:
        for label, preset in (build_deep_variants() if arguments.deep else build_classic_variants()).items():
            cells = [label]
            for index, dataset in enumerate(datasets):
                evaluation = evaluate(
                    dataset, preset, folds=arguments.folds, seed=arguments.seed, workspace=workspace
                )
                rank1 = 100 * np.array([fold["rank1"] for fold in evaluation.to_dict()["folds"]])
                deltas = rank1 - baselines.setdefault(index, rank1)
                delta_cell = f"{deltas.mean():+.1f} ± {deltas.std() / np.sqrt(max(1, len(deltas) - 1)):.1f}"
                cells += [
                    f"{rank1.mean():.1f}",
                    delta_cell if deltas.any() else "",
                    f"{evaluation.nauc:.4f}",
                ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
